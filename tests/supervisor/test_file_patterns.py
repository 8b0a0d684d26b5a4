import os

from agentsrv.supervisor.file_patterns import FilePatterns


def test_among_many_patterns_a_new_file_shows_at_once_and_a_links_target_in_its_turn(tmp_path):
    patterns = {f"{number}/*.csv" for number in range(1000)}
    (tmp_path / "7").mkdir()
    os.symlink(tmp_path / "target", tmp_path / "7/link.csv")
    files = FilePatterns(str(tmp_path))
    before = files.look(patterns)

    def changed():
        return {pattern for pattern, found in files.look(patterns).items() if found != before[pattern]}

    assert not changed()
    for number in range(100, 110):
        (tmp_path / str(number)).mkdir()
        (tmp_path / f"{number}/a.csv").touch()
    assert len(changed()) == 10
    (tmp_path / "target").touch()
    assert "7/*.csv" in [changed() for _ in range(5)][-1]

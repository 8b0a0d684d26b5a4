"""No secret rests in clear, and only what needs one needs the key."""

import io
import os
import random
import shutil
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy

from agentsrv.project.folder import Project as Folder
from agentsrv.project.keys import Keys
from agentsrv.store import encryption
from fexlang.errors import Code, FexError
from tests.projects import AGENTSRV, Project, until
from tests.servers import GATE, Server
from tests.stored_secrets import MARK, in_backup, in_clear, in_files

RELEASED = Path(__file__).with_name("revision_0005_secrets")
"""What that version stored on each engine for `start_work`. It is never made again."""
FOR_EVER = "[history]\nkeep_days = 36500\n"
DECLARE = "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES own 'sqlite://'/etl,{}\n-RUN\n".format
MENDED = "PROCESS FLOW\nSTEP first TYPE 'first'\nSTEP last COMMAND 'test -e mended' AFTER first\n{}END\n".format
JOB = 3


def start_work(project):
    client = project.client
    client.run("desk", {"PW": "Zq8desk"}, agent="desk")
    client.run("desk", {"PW": "Zq8done"})
    for name, word in (("login", "Zq8event"), ("spare", "Zq8spare")):
        assert project.command("event", name, f"WORD={word}").returncode == 0
    assert client.run("job", {"PW": "Zq8given"}).error.message.startswith("1 of 2 rows failed")


def take_released_work(project):
    url = Folder.open(project.root).config.store.url
    shutil.copytree(RELEASED / ("postgresql" if url else "sqlite"), project.root / ".agentsrv")
    if url:
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            connection.connection.execute((RELEASED / "postgresql.sql").read_text())
    project.write({"used": "Zq8first\n"})
    assert in_files(project.root / ".agentsrv")
    assert project.command("runs").returncode == 0


@pytest.fixture
def empty(new_project, store_setting):
    new_project.write({"agentsrv.toml": FOR_EVER + store_setting})
    return new_project


@pytest.fixture(params=[start_work, take_released_work])
def worked(empty, request):
    """With a named agent, events, results and a failed flow, all of which hold secrets."""
    shutil.copytree(RELEASED / "procedures", empty.root / "procedures")
    request.param(empty)
    return empty


def assert_goes_on(project):
    client = project.client
    assert b"Zq8given" in b"".join(client.result(JOB, "words"))
    assert client.run(text="-TYPE &&KEPT\n-UNIX echo &&KEPT > kept", agent="desk").output == ["****"]
    assert project.read("kept") == "Zq8desk\n"
    project.write({"mended": ""})
    assert client.resume(JOB).output == ["done with ****"]
    assert project.read("used").split() == ["Zq8first", "Zq8second", "Zq8given", "Zq8event"]
    spare = "STEP a WAIT FOR EVENT 'spare' SINCE 99999 DAYS\nSTEP b COMMAND 'echo &&A_WORD > spare' AFTER a"
    client.run(text=f"PROCESS FLOW\n{spare}\nEND", timeout=60)
    assert project.read("spare") == "Zq8spare\n"


def history(project):
    client = project.client
    runs = [client.get(run.id) for run in client.runs(all=True)]
    return runs, list(client.log(JOB)), client.agent("desk")


def refusal(work):
    with pytest.raises(FexError) as caught:
        work()
    return str(caught.value)


def test_nothing_rests_in_clear_and_the_work_goes_on(worked):
    assert in_clear(worked) == []
    assert worked.client.resume(JOB).status == "failed"
    assert in_clear(worked) == []
    assert_goes_on(worked)
    assert in_clear(worked) == []
    assert list(worked.root.glob(".agentsrv/work/*/*")) == []


@pytest.mark.parametrize("other_key", ["", "ab" * 32, "nonsense"], ids=["none", "wrong", "invalid"])
def test_without_its_key_the_history_opens_and_only_secrets_are_refused(empty, other_key, monkeypatch):
    shutil.copytree(RELEASED / "procedures", empty.root / "procedures")
    start_work(empty)
    before, harmless = history(empty), empty.run(MENDED(""), {"DAY": "monday"})
    empty.close()
    [key] = (empty.root / ".agentsrv-key").glob("*.key")
    text = key.read_text()
    shutil.rmtree(key.parent)
    monkeypatch.setenv("AGENTSRV_KEY", other_key)

    runs, *rest = history(empty)
    assert (runs[-len(before[0]) :], *rest) == before
    client, cause = empty.client, "holds no valid key" if other_key == "nonsense" else f"{key.name}, or give"
    assert cause in refusal(lambda: client.resume(JOB))
    assert cause in refusal(lambda: b"".join(client.result(JOB, "words")))
    assert cause in empty.command("run", "-c", "-TYPE &&KEPT", "--agent", "desk").stderr
    empty.write({"mended": ""})
    assert empty.resume(harmless).run.status == "succeeded"

    empty.close()
    monkeypatch.setenv("AGENTSRV_KEY", f"{'cd' * 32},{text}")
    assert_goes_on(empty)
    assert not key.exists()


def test_the_key_is_made_when_first_needed_and_kept_apart(new_project):
    folder = new_project.root / ".agentsrv-key"
    assert new_project.run(MENDED(""), {"DAY": "monday"}).run.status == "failed"
    assert not folder.exists()
    new_project.run(DECLARE("&PW"), {"PW": "Zq8given"})
    [key] = folder.glob("*.key")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, key)] == [0o700, 0o600]
    assert (folder / ".gitignore").read_text() == "*\n"
    assert new_project.command("backup", "saved").returncode == 0
    found = subprocess.run(["grep", "-rlf", key, ".agentsrv", "saved"], cwd=new_project.root, capture_output=True)
    assert (found.returncode, found.stdout) == (1, b"")


def test_a_key_that_is_made_while_another_is_lost_leaves_both_usable(new_project):
    first = new_project.run(DECLARE("&PW") + MENDED(""), {"PW": "Zq8first"})
    (new_project.root / ".agentsrv-key").rename(new_project.root / "lost")
    second = new_project.run(DECLARE("&PW") + MENDED(""), {"PW": "Zq8second"})
    new_project.close()
    shutil.copytree(new_project.root / "lost", new_project.root / ".agentsrv-key", dirs_exist_ok=True)
    new_project.write({"mended": ""})
    assert [new_project.resume(ran).run.status for ran in (first, second)] == ["succeeded"] * 2


def test_no_procedure_sees_the_key(new_project, monkeypatch):
    monkeypatch.setenv("AGENTSRV_KEY", "ab" * 32)
    new_project.run("-SET &K = GETENV('AGENTSRV_KEY');\n-UNIX echo &K $AGENTSRV_KEY > seen")
    assert new_project.read("seen").strip() == ""


@pytest.mark.parametrize("call", ["SECRET('filed')", "GETENV('SHOP_TOKEN')"])
def test_a_secret_stays_masked_after_its_source_has_changed(empty, call, monkeypatch):
    def start_with(secret):
        empty.close()
        empty.write({"dw.secret": secret})
        monkeypatch.setenv("SHOP_TOKEN", secret)

    configuration = empty.read("agentsrv.toml") + '[secrets]\nfiled = { file = "dw.secret" }\n'
    empty.write({"agentsrv.toml": configuration, "child.fex": "-TYPE child &P\n-UNIX echo &P > got"})
    start_with("Zq8first")
    steps = "STEP tell TYPE 'own &WORD' AFTER last\nSTEP child RUN child WITH P = &WORD AFTER tell\n"
    failed = empty.run(f"-SET &WORD = {call};\n" + MENDED(steps))
    empty.client.run(text=f"-SET &&KEPT = 'a ' | {call};", agent="desk")
    start_with("Zq8second")
    empty.write({"mended": ""})
    assert empty.resume(failed).lines == ["own ****", "child ****"]
    assert empty.read("got") == "Zq8first\n"
    assert empty.client.run(text="-TYPE &&KEPT\nEX child P=&&KEPT", agent="desk").output == ["a ****", "child a ****"]
    assert in_clear(empty) == []


LATE = """-TYPE given &WORD
WORK TABLE shown
WORD/A40V
&WORD
END
TABLE FILE shown PRINT WORD ON TABLE PCHOLD AS words FORMAT COM
END
PROCESS FLOW
  STEP early COMMAND 'false &WORD' FOR EACH NUMBER FROM 1 TO 40 KEEP GOING OPTIONAL
  STEP write COMMAND 'cp declaring.txt later.fex' AFTER early ENDED
  STEP later RUN later WITH P = &WORD AFTER write
  STEP last  COMMAND 'test -e mended' AFTER later
  STEP tell  TYPE 'still &WORD' AFTER last
END
"""
"""Nothing shows that WORD is a password until the run has rewritten the procedure `later`."""


@pytest.mark.parametrize("fails", [True, False])
def test_a_secret_that_is_known_only_late_is_erased_from_what_came_before(empty, fails):
    empty.write({"later.fex": "", "declaring.txt": DECLARE("&P")} | ({} if fails else {"mended": ""}))
    ran = empty.run(LATE, {"WORD": "Zq8late"})
    assert ran.run.status == ("failed" if fails else "succeeded")
    assert ran.lines[0] == "given ****" and MARK not in ran.stderr + str(ran.run.steps)
    assert b"Zq8late" in b"".join(empty.client.result(ran.run.id, "words"))
    assert in_clear(empty) == []
    if fails:
        empty.write({"mended": ""})
        assert empty.resume(ran).lines == ["still ****"]


def test_a_run_that_fails_before_its_declaration_keeps_nothing_in_clear(empty):
    empty.write({"child.fex": DECLARE("&P"), "words.csv": "P\nZq8listed\n"})
    steps = "STEP one RUN child WITH P = &WORD AFTER last\nSTEP each RUN child FOR EACH ROW IN held AFTER last\n"
    held = "TABLE FILE words PRINT P ON TABLE HOLD AS held\nEND\n"
    assert "mended" in empty.run(held + MENDED(steps), {"WORD": "Zq8given"}).run.error.message
    assert in_clear(empty) == []


def test_a_live_run_is_encrypted_in_a_backup_and_a_killed_one_by_the_next_run(new_project):
    row = DECLARE("&WORD") + "-* " + DECLARE("Zq8spelt").splitlines()[0] + f"\n{GATE}-UNIX echo &WORD >> used\n"
    main = "PROCESS FLOW\nSTEP rows RUN row FOR EACH ROW IN words\nEND"
    new_project.write({"agentsrv.toml": "", "row.fex": row, "main.fex": main, "words.csv": "WORD\nZq8first\n"})
    with subprocess.Popen([AGENTSRV, "run", "main.fex"], cwd=new_project.root) as process:
        try:
            until((new_project.root / "started").exists)
            assert in_backup(new_project) == []
            assert {Path(name).suffix for name in in_files(new_project.root / ".agentsrv")} == {".parquet"}
        finally:
            process.kill()
    until(lambda: new_project.client.run(text="-TYPE").status and not in_files(new_project.root / ".agentsrv"))
    new_project.write({"go": ""})
    assert new_project.client.resume(1).status == "succeeded"
    assert new_project.read("used") == "Zq8first\n"


def test_a_backup_is_restored_with_its_key(new_server, tmp_path_factory):
    shutil.copytree(RELEASED / "procedures", new_server.root / "procedures")
    new_server.write({"agentsrv.toml": FOR_EVER})
    start_work(new_server.start())
    root = tmp_path_factory.mktemp("restored") / "project"
    shutil.copytree(new_server.root, root, ignore=shutil.ignore_patterns(".agentsrv"))
    assert Project(new_server.root).command("backup", str(root / ".agentsrv")).returncode == 0
    assert subprocess.run(["grep", "-rq", new_server.token, root]).returncode == 1
    with closing(Server(root).start()) as restored:
        assert restored.token == new_server.token
        assert_goes_on(restored)


def test_a_backup_before_an_upgrade_is_one_that_the_old_version_can_use(new_project):
    state = shutil.copytree(RELEASED / "sqlite", new_project.root / ".agentsrv")
    new_project.write({"agentsrv.toml": "", ".agentsrv/token": "agentsrv_0\n"})
    assert new_project.command("backup", "saved").returncode == 0
    for path in [state / "token", *state.glob("work/*/*")]:
        assert (new_project.root / "saved" / path.relative_to(state)).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("size", [0, 1, 65_535, 65_536, 65_537, 200_000])
def test_a_file_comes_back_whole_or_is_refused(tmp_path, size):
    keys, chance, path = Keys(Folder.open(tmp_path)), random.Random(size), tmp_path / "file"
    content = chance.randbytes(size)
    with path.open("wb") as file:
        encryption.encrypt_file(keys, io.BytesIO(content), file)
    assert encryption.decrypted_size(str(path)) == size
    with encryption.open_decrypted(keys, str(path), "it") as file:
        assert file.read() == content
        file.seek(size // 2, os.SEEK_SET)
        assert file.read(70_000) == content[size // 2 :][:70_000]
    stored = path.read_bytes()
    at = chance.randrange(encryption.KEY_END, len(stored))
    changed = stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]
    for damaged in {changed, stored[:-1], stored[: 26 + 65_552], stored[:26], stored + b"x"} - {stored}:
        path.write_bytes(damaged)
        with (
            pytest.raises(FexError, match="it is damaged") as caught,
            encryption.open_decrypted(keys, str(path), "it") as file,
        ):
            file.read()
        assert caught.value.code == Code.STORE_ERROR

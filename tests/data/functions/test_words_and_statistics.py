"""Functions whose results are checked against known values, or against Python's own."""

from statistics import NormalDist

import pytest

from fexlang.values import quoted


def results(project, calls):
    ran = project.run("".join(f"-SET &R = {call};\n-TYPE &R\n" for call in calls))
    assert ran.run.status == "succeeded", ran.stderr
    return [line.rstrip() for line in ran.lines]


def test_soundex_joins_equal_sounds_unless_a_vowel_parts_them(project):
    codes = {
        "Ashcraft": "A261",
        "Pfister": "P236",
        "Tymczak": "T522",
        "Lee": "L000",
        "o'Hara": "O600",
        "Wright": "W623",
    }
    calls = [f"SOUNDEX(9, {quoted(name)}, 'A4')" for name in (*codes, "42")]
    assert results(project, calls) == [*codes.values(), ""]


def test_amounts_are_spelled(project):
    amounts = {
        "0": "NO DOLLARS AND NO CENTS",
        "1.01": "ONE DOLLAR AND ONE CENT",
        "19.995": "TWENTY DOLLARS AND NO CENTS",
        "7000310.29": "SEVEN MILLION THREE HUNDRED TEN DOLLARS AND TWENTY-NINE CENTS",
        "100015000000": "ONE HUNDRED BILLION FIFTEEN MILLION DOLLARS AND NO CENTS",
    }
    assert results(project, [f"SPELLNM(99, {amount}, 'A99')" for amount in amounts]) == list(amounts.values())


def test_a_word_that_is_longer_than_a_line_stays_whole(project):
    calls = ["PARAG(30, 'a lighthouse on a rock', '/', 6, 'A30')", "PARAG(3, ' ', '/', 6, 'A3')"]
    assert results(project, calls) == ["a/lighthouse/on a/rock", ""]


def test_bits_span_bytes_and_end_with_the_text(project):
    calls = ["BITVAL('ab', 5, 8, 'I4')", "BITVAL('ab', 10, 8, 'I4')", "BITSON(16, 'ac', 'I1')", "BITSON(0, 'a', 'I1')"]
    assert results(project, calls) == ["22", "0", "1", "0"]


def test_the_normal_distribution_agrees_with_pythons(project):
    numbers, shares = [-40, -8.5, -5, -1, 0, 0.3, 4, 8.9], [1e-9, 1e-5, 0.2, 0.5, 0.9, 1 - 1e-9]
    found = []
    for name, values in (("NORMSDST", numbers), ("NORMSINV", shares)):
        project.write({f"{name}.csv": "X\n" + "".join(f"{value:.10f}\n" for value in values)})
        ran = project.run(
            f"TABLE FILE {name}\nPRINT COMPUTE Y/D20.15 = {name}(X, 'D20.15');\n"
            "ON TABLE SET HOLDLIST PRINTONLY\nON TABLE PCHOLD FORMAT COM\nEND"
        )
        found.append(list(map(float, ran.lines)))
    assert found[0] == pytest.approx(list(map(NormalDist().cdf, numbers)), abs=1e-14)
    assert found[1] == pytest.approx(list(map(NormalDist().inv_cdf, shares)), abs=1e-6)


def test_a_time_of_day_is_put_on_each_runs_today(project):
    for day in ("2031-05-17", "2032-01-02"):
        call = "HTMTOTS('2000-01-01T06:15', 8, 'HYYMDS')"
        ran = project.run(f"SET TESTDATE = {day.replace('-', '')}\n-RUN\n-SET &R = {call};\n-TYPE &R")
        assert ran.lines == [f"{day}T06:15:00"]


def test_clsddrec_closes_only_the_files_of_putddrec(project):
    ran = project.run(
        "FILEDEF a DISK a.txt\nFILEDEF b DISK b.txt\n-RUN\n-WRITE b NOCLOSE first\n"
        "-SET &R = PUTDDREC('A', 1, 'old', 3, 'I1') + CLSDDREC('I1') + PUTDDREC('A', 1, 'new', 3, 'I1');\n"
        "-WRITE b NOCLOSE second"
    )
    assert ran.run.status == "succeeded", ran.stderr
    assert (project.read("a.txt"), project.read("b.txt")) == ("new\n", "first\nsecond\n")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("NORMSINV(1, 'D8')", "share of NORMSINV"),
        ("PARAG(1, 'a', '/', 0, 'A1')", "width of PARAG"),
        ("SPELLNM(9, -1, 'A9')", "amount of SPELLNM"),
        ("SPELLNM(9, 1E20, 'A9')", "amount of SPELLNM"),
        ("DT_TOUTC('2031-01-17T23:30', 'Nowhere/Town')", "Nowhere/Town"),
    ],
)
def test_an_argument_out_of_range_is_an_error(project, call, words):
    ran = project.run(f"-SET &R = {call};")
    assert ran.run.status == "failed"
    assert words in ran.stderr

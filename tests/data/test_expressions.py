from datetime import date, datetime
from decimal import Decimal

import pytest

from agentsrv.data.expressions.compiling import compile_condition
from fexlang.errors import FexError
from fexlang.expressions import parse_expression
from fexlang.holes import punch
from fexlang.values import outside
from tests.data.evaluation import Row

ROW = Row(
    {"DEFCENT": "19", "YRTHRESH": "50"},
    N=("I5", 7),
    ZERO=("I5", 0),
    BIG=("I11", 4_000_000_000),
    P=("P12.2", "1234567890.25"),
    D=("D8.2", 2.675),
    A=("A6", "ab"),
    V=("A6V", "ab "),
    DAY=("YYMD", "2028-02-29"),
    MONTH=("YYM", "2028-11-01"),
    NEVER=("YYMD", "1900-12-31"),
    OLD=("I6YMD", 280229),
    BAD=("I8YYMD", 20270230),
    TEXTDAY=("A8MDYY", "02292028"),
    SLASHED=("A10YYMD", "2028/02/29"),
    YEAR=("YY", 2028),
    AT=("HYYMDS", "2028-02-29 13:05:09"),
    NO_N=("I5", None),
    NO_A=("A3", None),
    NO_DAY=("YYMD", None),
)


@pytest.mark.parametrize(
    ("format", "expression", "value"),
    [
        ("D8.2", "N / 2", 3.5),
        ("I5", "-N / 2", -3),
        ("P5", "-N / 2", -4),
        ("P8.2", "D", Decimal("2.68")),
        ("I5", "N / ZERO + N / 0 + N / NO_N", 0),
        ("I5", "20 - N - (3 - 1) * (N + 1)", -3),
        ("I5", "N * (-2) - (-1)", -13),
        ("I5", "2 ** 3 ** 2", 64),
        ("I11", "100000 * 100000", 10**10),
        ("I11", "2000000000 + 2000000000", 4 * 10**9),
        ("P25", "BIG * BIG", 16 * 10**18),
        ("P31.4", "P * P", Decimal("1234567890.25") ** 2),
        ("P31.10", "P + 0.0000000001", Decimal("1234567890.2500000001")),
        ("I5", "4.35 * 100", 435),
        ("I1", "N GT 5 AND A EQ 'ab'", 1),
        ("A1", "A", "a"),
        ("A6", "V", "ab"),
        ("A8V", "A", "ab    "),
        ("A13", "A | '-' | A", "ab    -ab"),
        ("A13", "A || '-' || A", "ab-ab"),
        ("A14", "A || '-' | 'x'", "ab-    x"),
        ("A14", "A || (' ' | A)", "ab ab"),
        ("A7V", "V | 'x'", "ab x"),
        ("A4", "NO_A | 'x'", "   x"),
        ("A4", "A || A", "abab"),
        ("A4", "LCWORD(6, LJUST(6, UPCASE(6, RJUST(6, A, 'A6'), 'A6'), 'A6'), X) || A", "Abab"),
        ("YYMD", "DAY + 1", date(2028, 3, 1)),
        ("YYMD", "1 + DAY - N", date(2028, 2, 23)),
        ("YYM", "MONTH + 2", date(2029, 1, 1)),
        ("YYQ", "DAY", date(2028, 1, 1)),
        ("I5", "MONTH - '202801'", 10),
        ("I5", "'MAR 1 2028' - DAY", 1),
        ("I5", "DAY - OLD", 0),
        ("I5", "NEVER + 5", 5),
        ("YYMD", "5", date(1901, 1, 5)),
        ("YYMD", "20280229", date(2028, 2, 29)),
        ("YYMD", "OLD", date(2028, 2, 29)),
        ("YYMD", "TEXTDAY", date(2028, 2, 29)),
        ("YYMD", "SLASHED", date(2028, 2, 29)),
        ("YYMD", "YEAR", date(2028, 1, 1)),
        ("I3", "DECODE N(7 1 7.0 2 -1 3 1E1 4)", 1),
        ("I3", f"DECODE (A || 'c')({' '.join(f'ab{chr(97 + n % 26)}{n // 26 or str()} {n}' for n in range(300))})", 2),
        ("YYMD", "BAD", date(1900, 12, 31)),
        ("YYMD", "AT", date(2028, 2, 29)),
        ("I8YYMD", "TEXTDAY", 20280229),
        ("I8YYMD", "NEVER", 0),
        ("I8YYMD", "NO_DAY", 0),
        ("A6DMY", "DAY", "290228"),
        ("YY", "DAY", 2028),
        ("W", "DAY", 2),
        ("M", "OLD", 2),
        ("M", "'MAR'", 3),
        ("HYYMDS", "DT(2028/02/29 13:05)", datetime(2028, 2, 29, 13, 5)),
        ("YYMD", "IF N GT 9 THEN DAY ELSE '20300101'", date(2030, 1, 1)),
        ("D8.2", "1 + (IF N GT 9 THEN P ELSE IF N GT 5 THEN 0.125 ELSE N)", 1.125),
        ("A5", "DECODE N(6 SIX 7 SEVEN ELSE OTHER)", "SEVEN"),
        ("A3", "DECODE A(ab 007 ELSE 1)", "007"),
        ("I3", "DECODE V('ab' -1 ELSE 1) * 2", -2),
        ("I3", "DECODE NO_N(0 5)", 5),
        ("A3", "DECODE N(1 'x')", ""),
        ("I3", "DECODE DAY('20280229' 1 ELSE 2)", 1),
        ("I3", f"DECODE N({' '.join(f'{n} {n * 2}' for n in range(200))} ELSE 1)", 14),
        ("I5", "IF N EQ 1 THEN 1 ELSE (IF N EQ 7 THEN 2 ELSE (IF N GT 0 THEN 3 ELSE 4))", 2),
        ("I5", " + ".join(["N"] * 499), 3493),
        ("I5", " - ".join(["N * 2 + 1"] * 150), 14 - 149 * 14 + 150),
        ("I5", " ELSE ".join(f"IF N EQ {n} THEN {n}" for n in range(200)) + " ELSE 0", 7),
    ],
    ids=lambda item: str(item)[:40],
)
def test_assignment(format, expression, value):
    assert ROW.assigned(format, expression) == value


@pytest.mark.parametrize(
    ("expression", "some", "every"),
    [
        ("NO_N", None, None),
        ("NO_N + 1", None, None),
        ("NO_N + N", 7, None),
        ("ABS(NO_N)", None, None),
        ("COALESCE(NO_N, N) + 1", 8, 8),
        ("NULLIF(N, 7)", None, None),
        ("IF NO_N EQ 0 THEN N ELSE NO_N", 7, 7),
        ("IF N EQ 7 THEN MISSING ELSE 1", None, None),
        ("NO_N EQ 0", 1, 1),
    ],
)
def test_missing_on_needs_some_or_all(expression, some, every):
    assert (ROW.assigned("I5", expression, "SOME"), ROW.assigned("I5", expression, "ALL")) == (some, every)
    assert ROW.assigned("I5", expression) is not None


@pytest.mark.parametrize(
    "condition",
    [
        "NO_N EQ 0",
        "NO_N NE 5",
        "NO_N LT 1",
        "NO_N IN (0, 1)",
        "NO_N FROM -1 TO 1",
        "NO_N EQ ZERO",
        "NO_N IS MISSING",
        "NO_A EQ ' '",
        "NO_A EQ '_FOC_MISSING'",
        "NO_A OMITS 'a'",
        "NO_DAY LT '20000101'",
        "ZERO IS-NOT MISSING",
        "A EQ V",
        "V IN ('x', 'ab    ')",
        "A NE 'AB' OR 'b'",
        "A LT 'abc'",
        "A CONTAINS 'b '",
        "V LIKE '_b'",
        "'5%' LIKE '_!%' ESCAPE '!'",
        "A EQ '$b'",
        "A EQ 'ab$$'",
        "A EQ 'a$*'",
        "A NE '$'",
        "A NE '$b' AND N EQ 7",
        "V NE '$b'",
        "D EQ 2.675",
        "DAY EQ 20280229",
        "DAY EQ '2028-02-29' OR '20300101'",
        "DAY EQ OLD",
        "DAY LT AT",
        "NEVER EQ 0",
        "MONTH EQ 'NOV 2028'",
        "AT GT '2028-02-29T13:05:08.9'",
        "AT EQ DT(20280229130509)",
        "OLD EQ '28/02/29'",
        "N",
    ],
)
def test_a_true_condition_and_its_opposite(condition):
    assert (ROW.passes(condition), ROW.passes(f"NOT ({condition})")) == (True, False)


def test_foc_null_removes_only_its_own_test():
    assert ROW.passes("A EQ '_FOC_NULL'") and ROW.passes("A NE _FOC_NULL") and ROW.passes("N FROM _FOC_NULL TO 9")
    assert not ROW.passes("A EQ '_FOC_NULL' OR N EQ 1")


@pytest.mark.parametrize("text", ["$b", "a$*", "_FOC_NULL", "x' OR 'a' EQ 'a", "ab\0"])
def test_outside_text_is_only_ever_a_literal(text):
    row = Row(A=("A6", "ab"), SAME=("A20", text))
    row.holes = []
    hole = punch(outside(text, "&P"), row.holes)
    assert (row.passes(f"A EQ '{hole}'"), row.passes(f"SAME EQ '{hole}'")) == (False, True)


def test_eqtest_exact_turns_masks_off():
    assert not Row({"EQTEST": "EXACT"}, A=("A2", "ab")).passes("A EQ '$b'")


@pytest.mark.parametrize(
    ("format", "expression", "code", "offset"),
    [
        ("I5", "N + A", 281, 4),
        ("I5", "A * N", 281, 0),
        ("I5", "AT + 1", 281, 0),
        ("A9", "A | N", 279, 4),
        ("I1", "N EQ 'x'", 280, 5),
        ("I1", "DAY EQ A", 280, 7),
        ("I1", "DAY GT '20270230'", 177, 7),
        ("A5", "N", 282, 0),
        ("I5", "IF N EQ 1 THEN 1 ELSE A", 282, 22),
        ("A3", "A || A", 282, None),
        ("D8", "(0 - N) ** 0.5", 90010, None),
        ("I5", "1 + UPPPER(A)", 263, 4),
        ("I5", "STDDEV(N, S)", 90001, 0),
        ("A5", "UPPER(N)", 36355, 6),
        ("A5", "UPPER(A, A)", 36355, 0),
        ("I5", "DTPART(DAY, MONHT)", 36355, 12),
        ("A5", "UPCASE(5, A, 'B5')", 90011, 13),
        ("A5", "LPAD(A, 99999999, 'x')", 90002, 8),
    ],
)
def test_errors_have_a_number_and_a_place(format, expression, code, offset):
    with pytest.raises(FexError) as raised:
        ROW.assigned(format, expression)
    assert (raised.value.code, raised.value.offset) == (code, offset)


def test_plain_cases_give_plain_sql():
    condition = compile_condition(parse_expression("A EQ 'x' AND N * 2 GT ZERO"), ROW)
    assert condition.sql("duckdb") == """("A" = 'x') AND (("N" * 2) > "ZERO")"""


def test_nested_calls_do_not_grow_exponentially():
    expression = "20280229"
    for depth in range(1, 9):
        expression = f"AYMD({expression}, 1, 'I8')"
        assert len(ROW.compiled(expression).sql.sql("duckdb")) < 5000 * depth
    assert ROW.value(expression) == 20280308

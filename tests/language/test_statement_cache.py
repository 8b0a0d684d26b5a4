"""Parsing by shape gives exactly what parsing the text gives."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from fexlang import statements
from fexlang.errors import FexError
from fexlang.statement_cache import parse_by_shape
from tests.language.mutations import mutations

OPERANDS = st.sampled_from(
    [
        *("&A", "&&LONG_NAME", "&A.&I", "&1", "&A.LENGTH", "&A.A8.", "&A.(1,'b').Pick 2.", "1", "007", "2.50", ".5"),
        *("1E5", "1E+5", "-3", "'A'", "'1'", "''", "' '", "'it''s'", "'a&B'", "'GOTO x'", "'7306001'", "'é'", "word"),
        *("A1", "1A", "a$1", "O'HARA", "DT(2031 3 7)", "DT('1')", "EDIT(&A, '99')", "DECODE &A(1 'x' -2 y ELSE 3)"),
        *("(&A + 1)", "MISSING", "'"),
    ]
)
SIGNS = st.sampled_from([" + ", "-", "||", "*", " EQ ", " OR ", " AND ", " LIKE ", "\n  | ", " = ", " "])
EXPRESSIONS = st.builds(
    lambda first, rest: first + "".join(map("".join, rest)), OPERANDS, st.lists(st.tuples(SIGNS, OPERANDS), max_size=3)
)
LABELS = st.sampled_from(["A", "next_1", ":END", "1", "A-B", "CONTINUE", "&A"])
FORMS = st.sampled_from(
    [
        *(" SET &A = {0};", " SET &&B.&A = IF {0} THEN {1} ELSE 1;", " IF {0} GOTO {2} ELSE GOTO A;", " GOTO {2}"),
        *(" REPEAT {2} FOR &I FROM {0} TO {1}", " REPEAT {2} {0} TIMES", " DEFAULT &A = {3}, &B = 'x'"),
    ]
)
CONSTANTS = st.sampled_from(["&A", "1", "'a b'", "''", "a 'b' 1", "'a&|b'", "O'HARA", "' '", ""])


def outcome(parse, text):
    try:
        return parse(text)
    except FexError as error:
        return str(error), error.offset


@settings(derandomize=True, max_examples=600, deadline=None)
@given(FORMS, EXPRESSIONS, EXPRESSIONS, LABELS, CONSTANTS)
def test_the_tree_and_its_offsets_are_the_same(form, first, second, label, constant):
    text = form.format(first, second, label, constant)
    assert outcome(lambda text: parse_by_shape(text, statements._parse), text) == outcome(statements._parse, text)


WHOLE = [
    " SET &A.&I = IF &B EQ 1 THEN 'x y' ELSE UPPER(&&C, 'a;b') | &D.(a,'b').Pick one.;",
    " SET &A = O'HARA;",
    " DEFAULT &A = 'x, y' 2",
    " IF &A GT 1.5 THEN GOTO TOP ELSE GOTO :END;",
    " IF &A THEN TOP ELSE CONTINUE;",
    " REPEAT L FOR &I FROM 1 TO 3 STEP 1",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(mutations(WHOLE))
@example(" SET &A = 'a 'b';")
@example(" SET &A = O'a b';")
@example(" GOTO 'a b'")
@example(" SET &A = DT('(' 1);")
@example(" IF 1 GOTO L&A&B;")
@example(" DEFAULT &A = x&B&C")
def test_so_they_are_for_a_damaged_statement(text):
    assert outcome(lambda text: parse_by_shape(text, statements._parse), text) == outcome(statements._parse, text)


def test_statements_of_one_shape_are_parsed_once():
    shapes = set()
    for text in (" IF &A EQ 'x' OR &B GT 1 GOTO ONE;", " IF &TOTAL EQ 'north' OR &N GT 250 GOTO LATER;"):
        parse_by_shape(text, shapes.add)
    assert len(shapes) == 1

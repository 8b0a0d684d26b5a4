import pytest

from agentsrv.documents.parameters import may_set, parameters

OTHERS = {
    "shops.mas": "FILE=shops,SUFFIX=COM,$\nSEGNAME=S,$\nFIELD=SHOP,,A5,A5,$\n",
    "loose.csv": "shop\nA\n",
    "part.fex": "-DEFAULT &INNER = 1\n-SET &MADE = &OUTER;\n",
}


def flow(steps):
    return f"PROCESS FLOW\n{steps}\nEND\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-TYPE &A &YYMD &DATEYYMD &DATE_FROM &LINES", {"A": "always", "DATE_FROM": "always"}),
        ("-SET &A = &B + 1;\n-TYPE &A", {"B": "always"}),
        ("-SET &A = &A + 1;", {"A": "always"}),
        ("-DEFAULT &A# = 1\n-SET &B? = &C#;\n-TYPE &A# &B? &D?x", {"A#": "never", "C#": "always", "D": "always"}),
        ("-SET &A = '&B.EVAL' | 'R&D';", {"B": "always"}),
        ("-DEFAULT &A = 1\n-TYPE &A", {"A": "never"}),
        ("-TYPE &A\n-DEFAULT &A = 1", {"A": "always"}),
        ("-IF &A.EXISTS GOTO GO;\n-SET &A = 1;\n-GO\n-TYPE &A", {"A": "never"}),
        ("-IF &A EQ 1 GOTO L;\n-TYPE &B\n-L\n-TYPE &C", {"A": "always", "B": "sometimes", "C": "always"}),
        ("-IF &A EQ 1 GOTO L;\n-EXIT\n-L\n-TYPE &C", {"A": "always", "C": "sometimes"}),
        ("-IF &A EQ 1 GOTO L;\n-TYPE &B\n-L\n-TYPE &B", {"A": "always", "B": "always"}),
        ("-REPEAT L FOR &I FROM 1 TO &N\n-SET &V.&I = &I;\n-TYPE &V.&I\n-L", {"N": "always"}),
        ("-READ IN &A.A3.\n-? SET ALL &B\n-TYPE &A &B", {}),
        ("-READFILE shops\n-TYPE &SHOP &A", {"A": "always"}),
        ("-READFILE loose\n-TYPE &SHOP", {}),
        ("-READFILE held\n-TYPE &SHOP", {"SHOP": "sometimes"}),
        ("-INCLUDE part\n-TYPE &MADE", {"INNER": "never", "OUTER": "always"}),
        ("-INCLUDE job\n-INCLUDE absent\n-TYPE &A", {"A": "sometimes"}),
        ('-* &A\nEX CMASAP REQ_NAME=x, DEP_ALIAS=X, PARMS="&&B=&C"\n-TYPE &&X_RC &&CM__RETURN', {"C": "always"}),
        ("-TYPE &&INBOX", {"&&INBOX": "sometimes"}),
        (
            flow("STEP a TYPE '&SHOP &ROW_NUMBER &A' FOR EACH ROW IN shops WHERE SHOP EQ '&B'"),
            dict.fromkeys("BA", "always"),
        ),
        (flow("STEP a TYPE &PATH FOR EACH FILE IN '&IN/*'\nSTEP b TYPE &PATH"), {"IN": "always", "PATH": "always"}),
        (flow("STEP a RUN x RETURNING &&N\nSTEP b TYPE '&&N &&A_RC &ERROR_TEXT &TO' ON ERROR"), {"TO": "sometimes"}),
    ],
)
def test_what_is_read_before_it_is_set_is_a_parameter(document, text, expected):
    assert {each.name: each.need for each in parameters(document(text, OTHERS))} == expected


def test_defaults_prompts_and_comments_are_given(document):
    text = "-* Job.\n-DEFAULTH &H = 'a b'\n-* Where to write.\n-DEFAULT &OUT = &H\n-PROMPT &SIZE.(S,L).Which size?.\n"
    hidden, out, size = parameters(document(text))
    assert (hidden.default, hidden.hidden, hidden.comment) == ("a b", True, "")
    assert (out.default, out.comment, out.required) == ("&H", "Where to write.", False)
    assert (size.question.text, size.question.choices, size.required) == ("Which size?", ("S", "L"), True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-DEFAULT &A = 1\n-DEFAULT &A = 2\n-TYPE &A", "2"),
        ("-DEFAULT &A = 1\n-TYPE &A\n-DEFAULT &A = 2\n-TYPE &A", "1 or 2"),
        ("-DEFAULT &A = 1\n-IF &YMD GT 0 GOTO on;\n-DEFAULT &A = 2\n-on\n-TYPE &A", "1 or 2"),
        ("-DEFAULT &A = 1\n-SET &A = &A + 1;\n-DEFAULT &A = 2", "1"),
        ("-TYPE &A.EXISTS\n-DEFAULT &A = 2\n-TYPE &A", "2"),
        ("-TYPE &A\n-DEFAULT &A = 2", None),
    ],
)
def test_the_default_is_the_one_that_a_run_would_use(document, text, expected):
    assert parameters(document(text))[0].default == expected


def test_a_list_keeps_its_labels(document):
    (town,) = parameters(document("-TYPE &TOWN.(<Paris, France,PAR>,LYO).Town?."))
    assert (town.question.choices, town.question.labels) == (("PAR", "LYO"), ("Paris, France", "LYO"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-SET &&A = 1;", True), ("-DEFAULT &&A = 1", True), ("EX more", True), ("-SET &&B = &&A;", False)],
)
def test_a_profile_may_set_a_global(document, text, expected):
    assert may_set(document(text), "&&A") is expected

"""Each function gives one answer: in -SET from variables, and in DEFINE, COMPUTE and WHERE from fields."""

import csv
import random
from datetime import datetime, timedelta

import pytest

from fexlang import nodes
from fexlang.expressions import parse_expression
from fexlang.formats import Kind
from fexlang.signatures.dates import DAY_NUMBER_ORDERS
from fexlang.signatures.model import Takes
from fexlang.signatures.registry import SIGNATURES
from fexlang.values import quoted
from tests.data.evaluation import Row

ROWS = 12
FUNCTIONS = [each for each in SIGNATURES.values() if each.in_requests and not (each.varies or each.of_other_lines)]
RESULT_FORMATS = {Kind.TEXT: "A200", Kind.DATE: "YYMD", Kind.DATETIME: "HYYMDm"}
FISCAL, SEARCHES = ("FIQTR", "FIYR", "FIYYQ"), [name for name in SIGNATURES if name.startswith("REGEX")]
# The format and the values of each argument that cannot be just anything.
ALLOWED = {
    **{(name, "number"): ("D9.2", [-1, -0.25, 0, 0.75, 1]) for name in ("ACOS", "ASIN")},
    **{(name, part): ("I2", range(1, 13)) for name in FISCAL for part in ("month", "day")},
    **{(name, "pattern"): ("A40V", ["[0-9]+", "^a", "é.?$", "B|,", "x*"]) for name in SEARCHES},
    **{(f"DT{order}", "days"): ("I9", range(-9, 80_000)) for order in DAY_NUMBER_ORDERS},
    **{(name, "zone"): ("A40V", ["UTC", "Asia/Kathmandu", "America/Lima"]) for name in ("DT_TOLOCAL", "DT_TOUTC")},
    ("NORMSINV", "share"): ("D9.3", [0.001, 0.25, 0.5, 0.999]),
    ("PARAG", "width"): ("I9", range(1, 6)),
    ("SPELLNM", "amount"): ("D12.2", [0, 1.01, 20, 1_000_315.5]),
    ("CHAR", "code"): ("I9", range(40, 250)),
    ("DATETRAN", "length"): ("I9", range(11, 20)),
    ("HTIME", "size"): ("I2", [8, 10, 12]),
}
WORDS = {(name, "lowest"): "D" for name in FISCAL} | {("CTRLCHAR", "name"): "ESC"}


def example_arguments(signature):
    call = next(node for node in nodes.walk(parse_expression(signature.example)) if isinstance(node, nodes.Call))
    return [getattr(argument, "text", None) or argument.name for argument in call.arguments]


def column(signature, parameter, example, chance):
    """A field's format and its values, the first of which is the example's."""
    moments = [datetime(1999, 1, 1) + timedelta(seconds=chance.randrange(10**9)) for _ in range(ROWS)]
    takes = parameter.takes
    if allowed := ALLOWED.get((signature.name, parameter.name)):
        format, values = allowed[0], [chance.choice(allowed[1]) for _ in moments]
    elif takes in (Takes.LENGTH, Takes.WHOLE):
        lowest = 1 if signature.name in ("HEXBYT", "CTRAN") else -3
        format, values = "I9", [chance.randint(lowest, 9) + (40 if lowest > 0 else 0) for _ in moments]
    elif takes is Takes.DIGITS or signature.name == "DATECVT":
        pictures = ["%Y%m%d", "%y%m%d", "%m%d%Y", "%Y%m", "%Y%j"]
        format, values = "I8", [int(moment.strftime(chance.choice(pictures))) for moment in moments]
    elif takes in (Takes.DATE, Takes.MOMENT) and ":" not in example:
        return "YYMD", [f"{moment:%Y%m%d}" for moment in moments]
    elif takes is Takes.MOMENT:
        return "HYYMDS", [moment.isoformat() for moment in moments]
    elif takes in (Takes.NUMBER, Takes.VALUE):
        smallest = 1 if signature.name == "POWER" else -900
        format, values = "D9.2", [chance.randint(smallest, 900) / 100 for _ in moments]
    else:
        format, values = "A40V", ["".join(chance.choices("aB0 7-,/'é", k=chance.randint(1, 7))) for _ in moments]
    return format, [example, *map(str, values[1:])]


def comparable(text, kind):
    if kind is Kind.TEXT:
        return text.rstrip()
    return datetime.fromisoformat(text).replace(tzinfo=None) if kind in RESULT_FORMATS else float(text)


@pytest.mark.parametrize("signature", FUNCTIONS, ids=lambda signature: signature.name)
def test_a_function_gives_the_same_answer_everywhere(signature, project):
    chance = random.Random(signature.name)
    examples = example_arguments(signature)
    arguments, columns = [], {}
    for parameter, example in zip(signature.parameters_for(len(examples)), examples, strict=True):
        if parameter.takes in (Takes.WORD, Takes.CONSTANT, Takes.FORMAT, Takes.OUTPUT) or signature.name == "FEXERR":
            word = WORDS.get((signature.name, parameter.name)) or chance.choice(parameter.choices or [example])
            arguments.append(word if word.isdigit() else quoted(word))
        else:
            arguments.append(f"F{len(columns)}")
            columns[arguments[-1]] = column(signature, parameter, example, chance)
    call = f"{signature.name}({', '.join(arguments)})"
    kind = Row(**{name: (format, 0) for name, (format, _) in columns.items()}).compiled(call).format.kind
    format = RESULT_FORMATS.get(kind, "D30.6")

    with open(project.root / "given.csv", "w", newline="", encoding="utf-8") as file:
        rows = zip(range(ROWS), *(values for _, values in columns.values()), strict=True)
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["N", *columns], *rows])
    fields = "".join(f"FIELD={name}, USAGE={usage}, ACTUAL=A40V, $\n" for name, (usage, _) in columns.items())
    master = f"FILE=GIVEN, SUFFIX=DFIX, DATASET=given.csv, $\nSEGNAME=S, $\nFIELD=N, USAGE=I2, ACTUAL=A2, $\n{fields}"
    access = "SEGNAME=S, DELIMITER=',', ENCLOSURE=\", HEADER=YES, PRESERVESPACE=YES, $\n"
    project.write({"given.mas": master, "given.acx": access})

    lines = ["SET DMPRECISION = 6, HOLDLIST = PRINTONLY", "-RUN"]
    for index in range(ROWS):
        lines += [f"-SET &{name} = {quoted(values[index])};" for name, (_, values) in columns.items()]
        variables = ", ".join(f"&{each}" if each in columns else each for each in arguments)
        lines += [f"-SET &R = {signature.name}({variables});", "-TYPE [&R]"]
    lines += ["DEFINE FILE given", f"DEFINED/{format} = {call};", "END", "TABLE FILE given", "PRINT N DEFINED"]
    lines += [f"COMPUTE COMPUTED/{format} = {call};", f"WHERE {call} EQ DEFINED", "ON TABLE PCHOLD FORMAT CSV", "END"]
    ran = project.run("\n".join(lines))

    assert ran.run.status == "succeeded", ran.stderr
    shown = ran.stdout.splitlines()
    answers = [comparable(line[1:-1], kind) for line in shown[:ROWS]]
    selected = list(csv.DictReader(shown[ROWS:]))
    for name in ("DEFINED", "COMPUTED"):
        found = [comparable(row[name], kind) for row in selected]
        assert found == (answers if kind in RESULT_FORMATS else pytest.approx(answers, abs=2e-6))

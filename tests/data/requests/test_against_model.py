"""Random requests on random records give what the row-by-row model gives."""

import csv
import os
from decimal import Decimal

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.data.requests import model
from tests.data.requests.desk import Desk

EXAMPLES = int(os.environ.get("MODEL_EXAMPLES", "150"))

codes = st.sampled_from(["a", "b", "B", "cc", ""])
words = st.sampled_from(["x", "axe", "Zed", "y y", ""])
small = st.integers(-3, 6)
hosts = st.fixed_dictionaries(
    {
        "K": codes,
        "G": st.none() | st.integers(0, 2),
        "X": st.none() | small,
        "Y": st.integers(-300, 300).map(lambda cents: Decimal(cents) / 100),
        "T": words,
    }
)
children = st.fixed_dictionaries({"CK": codes, "Z": small, "U": words})


@st.composite
def requests(draw):
    join = draw(st.sampled_from([None, *model.JOINS]))
    names = [name for name in model.FORMATS if join or not model.of_child(name)]
    numbers = [name for name in names if model.FORMATS[name][0] != "A"]
    verb = draw(st.sampled_from(["PRINT", "SUM"]))
    shown = st.tuples(st.just(""), st.sampled_from(names)) | st.tuples(st.just("TOT."), st.sampled_from(numbers))
    if verb == "SUM":
        shown |= st.tuples(
            st.sampled_from(["MIN.", "MAX.", "FST.", "LST.", "CNT.", "CNT.DST.", "MDE."]), st.sampled_from(names)
        )
        shown |= st.tuples(st.just("AVE."), st.sampled_from(numbers))
    keys = st.builds(model.Key, st.sampled_from(names), st.booleans(), st.sampled_from([None, None, 1, 2]))
    return model.Request(
        join,
        draw(st.lists(st.sampled_from(model.TESTS + (model.CHILD_TESTS if join else [])), max_size=2)),
        draw(st.sampled_from([None, None, None, 2, 5])),
        verb,
        draw(st.lists(shown, min_size=1, max_size=4)),
        draw(st.lists(keys, max_size=2, unique_by=lambda key: key.name)),
        draw(st.none() | st.sampled_from([name for name in numbers if model.FORMATS[name][0] == "I"])),
        draw(st.none() | small),
    )


def store(folder, name, formats, records):
    fields = "".join(
        f"FIELDNAME={field}, USAGE={usage}, ACTUAL=A9, MISSING={'ON' if field in model.MAY_BE_MISSING else 'OFF'}, $\n"
        for field, usage in formats.items()
    )
    (folder / f"{name}.mas").write_text(f"FILENAME={name}, SUFFIX=DFIX, DATASET={name}.csv, $\nSEGNAME=S, $\n{fields}")
    (folder / f"{name}.acx").write_text("SEGNAME=S, DELIMITER=',', HEADER=NO, $\n")
    with open(folder / f"{name}.csv", "w", newline="") as file:
        csv.DictWriter(file, formats, lineterminator="\n").writerows(records)


def comparable(value):
    try:
        return Decimal(value)
    except (ArithmeticError, TypeError):
        return value or ""


@settings(
    max_examples=EXAMPLES, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    request_=requests(),
    host_records=st.lists(hosts, min_size=3, max_size=12),
    child_records=st.lists(children, min_size=1, max_size=8),
)
def test_a_request_gives_what_the_model_gives(tmp_path_factory, request_, host_records, child_records):
    folder = tmp_path_factory.mktemp("model")
    store(folder, "host", model.HOST, host_records)
    store(folder, "child", model.CHILD, child_records)
    records, lines = model.answer(request_, host_records, child_records)

    with Desk(folder) as desk:
        _, *found = csv.reader(desk.run(request_.text()))

    assert [list(map(comparable, line or [""])) for line in found] == [list(map(comparable, line)) for line in lines]
    assert (desk.counts["&RECORDS"], desk.counts["&LINES"]) == (records, len(lines))

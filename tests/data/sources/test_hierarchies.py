"""Random requests on one hierarchy of three levels, in each kind of file, against answers worked out in Python."""

import csv
import os
import random
from itertools import groupby

import pytest

from agentsrv.data.connectors.segments import blocks
from agentsrv.data.connectors.text import quick
from tests.data.sources.test_nested import WRITERS

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "12"))
FIELDS = ("PORT", "DUES", "SEA", "FUEL", "FISH", "KG")
"""Each level has a key and an amount, which may be missing."""
LISTS = ("trips", "nets")
PREFIXES = {
    "SUM": lambda values: sum(values) if values else None,
    "CNT": len,
    "MAX": lambda values: max(values, default=None),
    "FST": lambda values: values[0] if values else None,
    "LST": lambda values: values[-1] if values else None,
}
TESTS = {
    "GT 2": lambda value: (value or 0) > 2,
    "LE 2": lambda value: (value or 0) <= 2,
    "IN (1, 3)": lambda value: value in (1, 3),
    "IS MISSING": lambda value: value is None,
    "IS-NOT MISSING": lambda value: value is not None,
}


def level_of(field):
    return FIELDS.index(field) // 2


def instance(chance, level=0):
    key, amount = (name.lower() for name in FIELDS[2 * level : 2 * level + 2])
    values = {key: chance.randint(1, 3), amount: chance.choice([None, *range(5)])}
    if level < len(LISTS):
        values[LISTS[level]] = [instance(chance, level + 1) for _ in range(chance.randrange(4))]
    return values


def paths(instances, depth, keeps_short, level=0):
    """Each way down from one of the instances. A short one ends where there is no child."""
    for each in instances:
        below = list(paths(each[LISTS[level]], depth, keeps_short, level + 1)) if level < depth else [()]
        yield from ((each, *rest) for rest in below or [()] * keeps_short)


def value_of(field, path):
    return path[level_of(field)][field.lower()] if level_of(field) < len(path) else None


def once_each(chosen, level):
    return list({tuple(map(id, path[: level + 1])): path for path in chosen}.values())


def request_and_answer(chance, boats):
    fields, keys = chance.sample(FIELDS[1::2], chance.randint(1, 3)), chance.sample(FIELDS[::2], chance.randrange(3))
    tests = [(chance.choice(FIELDS), chance.choice(list(TESTS))) for _ in range(chance.randrange(3))]
    prefixes = [chance.choice(list(PREFIXES)) for _ in fields] if chance.random() < 0.7 else []
    short_paths = chance.choice(["OFF", "OFF", "OFF", "ON", "PASS"])
    verb = f"SUM {' '.join(map('{}.{}'.format, prefixes, fields))}" if prefixes else f"PRINT {' '.join(fields)}"
    phrases = [verb, *(f"BY {key}" for key in keys), *(f"WHERE {field} {test}" for field, test in tests)]
    phrases += [f"ON TABLE SET ALL {short_paths}", "ON TABLE PCHOLD FORMAT COM"]

    def passes(path, field, test):
        return TESTS[test](value_of(field, path)) if level_of(field) < len(path) else short_paths == "PASS"

    def group_of(path):
        return [value_of(key, path) or 0 for key in keys]

    shown = max(map(level_of, fields + keys))
    every = paths(boats, max([shown, *(level_of(field) for field, _ in tests)]), short_paths != "OFF")
    chosen = sorted((path for path in every if all(passes(path, *each) for each in tests)), key=group_of)
    rows = [[value_of(field, path) for field in keys + fields] for path in once_each(chosen, shown)]
    if prefixes:
        rows = []
        for group in (list(group) for _, group in groupby(chosen, group_of)):
            rows.append([value_of(key, group[0]) for key in keys])
            for prefix, field in zip(prefixes, fields, strict=True):
                values = (value_of(field, path) for path in once_each(group, level_of(field)))
                rows[-1].append(PREFIXES[prefix]([value for value in values if value is not None]))
    return "\n".join(["TABLE FILE boats", *phrases, "END"]), rows


def write_nested(folder, boats, ending):
    def without_missing(value):
        if isinstance(value, dict):
            return {key: without_missing(each) for key, each in value.items() if each is not None}
        return list(map(without_missing, value)) if isinstance(value, list) else value

    WRITERS[ending](folder / f"boats.{ending}", without_missing(boats) if ending == "xml" else boats)
    master, access = f"FILE=BOATS, SUFFIX={ending.upper()}, DATASET=boats.{ending}, $\n", ""
    for level in range(3):
        master += f"SEGMENT=S{level}, {f'PARENT=S{level - 1},' * bool(level)} $\n"
        for name in FIELDS[2 * level : 2 * level + 2]:
            master += f"FIELD={name}, '{'.'.join([*LISTS[:level], name.lower()])}', I9, A9, MISSING=ON, $\n"
        records = ".".join(LISTS[:level]) or ("all.order" if ending == "xml" else ".")
        access += f"SEGNAME=S{level}, RECORDS='{records}', $\n"
    (folder / "boats.mas").write_text(master)
    (folder / "boats.acx").write_text(access)


def write_fixed(folder, boats, kind):
    def text(each, level):
        key, amount, *lists = each.values()
        own, children = f"{key}{'.' if amount is None else amount}", lists[0] if lists else []
        own = own + str(len(children)) * len(lists) if kind == "OCCURS" else f"\n{level}{own}"
        return own + "".join(text(child, level + 1) for child in children)

    (folder / "boats.txt").write_text("".join(f"{text(each, 0).strip()}\n" for each in boats))
    master = "FILE=BOATS, SUFFIX=FIX, DATASET=boats.txt, $\n"
    for level in range(3):
        above = f"PARENT=S{level - 1}, " + f"OCCURS=N{level - 1}," * (kind == "OCCURS")
        master += f"SEGMENT=S{level}, {above * bool(level)} $\n"
        master += f"FIELD=RECTYPE, {level}, A1, A1, $\n" * (kind == "RECTYPE")
        master += "".join(f"FIELD={name}, , I9, A1, MISSING=ON, $\n" for name in FIELDS[2 * level : 2 * level + 2])
        master += f"FIELD=N{level}, , I1, A1, $\n" * (kind == "OCCURS" and level < 2)
    (folder / "boats.mas").write_text(master)


@pytest.mark.parametrize("kind", ["jsonl", "large jsonl", "large json", "large xml", "parquet", "OCCURS", "RECTYPE"])
def test_requests_give_what_python_works_out(desk, tmp_path, monkeypatch, kind):
    if kind.startswith("large"):
        monkeypatch.setattr(quick, "LEAST_BYTES", 0)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100)
    chance = random.Random(kind)
    boats = [instance(chance) for _ in range(25)]
    (write_fixed if kind.isupper() else write_nested)(tmp_path, boats, kind.split()[-1])
    for _ in range(ROUNDS):
        request, rows = request_and_answer(chance, boats)
        found = [[int(each) if each else None for each in row] for row in csv.reader(desk.run(request))]
        assert found == rows, request

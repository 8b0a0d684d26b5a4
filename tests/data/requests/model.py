"""What a request means, worked out one row at a time, as plainly as possible.

A record is a dict, in which None is a missing value. Each phrase is its text together with a Python function.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from itertools import groupby

HOST = {"K": "A2", "G": "I2", "X": "I4", "Y": "P7.2", "T": "A3"}
CHILD = {"CK": "A2", "Z": "I4", "U": "A3"}
MAY_BE_MISSING = {"G", "X", "BOTH"}


@dataclass(frozen=True)
class Phrase:
    text: str
    uses: tuple[str, ...]
    work: Callable
    """Takes the row and the row before."""

    def __repr__(self):
        return self.text


def n(value):
    return value or 0


def cents(value):
    return Decimal(value).quantize(Decimal("0.01"), ROUND_HALF_UP)


DEFINES = {
    "CUT": Phrase("CUT/I6 = X + Y * 3;", ("X", "Y"), lambda r, p: int(n(r["X"]) + r["Y"] * 3)),
    "SEQ": Phrase("SEQ/I5 WITH K = SEQ + 1;", (), lambda r, p: p.get("SEQ", 0) + 1),
    "PREV": Phrase("PREV/I5 = LAST X;", ("X",), lambda r, p: n(p.get("X"))),
    "KEPT": Phrase(
        "KEPT/A3 = IF X GT 2 THEN T;", ("X", "T"), lambda r, p: r["T"] if n(r["X"]) > 2 else p.get("KEPT", "")
    ),
    "RUNS": Phrase(
        "RUNS/P9.2 = IF K EQ LAST K THEN RUNS + Y ELSE Y;",
        ("K", "Y"),
        lambda r, p: r["Y"] + (p.get("RUNS", 0) if r["K"] == p.get("K", "") else 0),
    ),
    "DRIP": Phrase("DRIP/I6 = DRIP + Y;", ("Y",), lambda r, p: int(p.get("DRIP", 0) + r["Y"])),
    "HALF": Phrase("HALF/I6 = (HALF + CUT) / 2;", ("CUT",), lambda r, p: int((p.get("HALF", 0) + r["CUT"]) / 2)),
    "BOTH": Phrase(
        "BOTH/I5 MISSING ON NEEDS ALL = X + G;",
        ("X", "G"),
        lambda r, p: None if None in (r["X"], r["G"]) else r["X"] + r["G"],
    ),
}
CHILD_DEFINES = {"MIXED": Phrase("MIXED/I6 = Z - X;", ("Z", "X"), lambda r, p: n(r["Z"]) - n(r["X"]))}
FORMATS = HOST | CHILD | {name: each.text.split("/")[1].split()[0] for name, each in (DEFINES | CHILD_DEFINES).items()}

TESTS = [
    Phrase("WHERE X NE 3", ("X",), lambda r, p: n(r["X"]) != 3),
    Phrase("WHERE G IS-NOT MISSING", ("G",), lambda r, p: r["G"] is not None),
    Phrase("IF K EQ a OR B", ("K",), lambda r, p: r["K"] in ("a", "B")),
    Phrase("WHERE Y GT 0 OR T CONTAINS 'x'", ("Y", "T"), lambda r, p: r["Y"] > 0 or "x" in r["T"]),
    Phrase("WHERE SEQ NE 2", ("SEQ",), lambda r, p: r["SEQ"] != 2),
    Phrase("WHERE CUT FROM -9 TO 9", ("CUT",), lambda r, p: -9 <= r["CUT"] <= 9),
]
CHILD_TESTS = [
    Phrase("WHERE Z LT 4", ("Z",), lambda r, p: n(r["Z"]) < 4),
    Phrase("WHERE MIXED NE 0", ("MIXED",), lambda r, p: r["MIXED"] != 0),
]
JOINS = {
    "unique": "JOIN K IN host TO CK IN child",
    "multiple": "JOIN K IN host TO ALL CK IN child",
    "outer": "JOIN LEFT_OUTER K IN host TO ALL CK IN child",
}


@dataclass(frozen=True)
class Key:
    name: str
    descending: bool
    limit: int | None


@dataclass(frozen=True)
class Request:
    join: str | None
    tests: list[Phrase]
    record_limit: int | None
    verb: str
    shown: list[tuple[str, str]]
    """Each field's prefix and name."""
    keys: list[Key]
    running: str | None
    """A whole-number field, of which a COMPUTE keeps the running total."""
    least_total: int | None

    def text(self):
        defines = DEFINES | (CHILD_DEFINES if self.join else {})
        lines = [JOINS.get(self.join, ""), "DEFINE FILE host", *(each.text for each in defines.values()), "END"]
        lines += ["TABLE FILE host", " ".join([self.verb, *(prefix + name for prefix, name in self.shown)])]
        if self.running:
            lines.append(f"COMPUTE SO_FAR/I9 = LAST SO_FAR + {'SUM.' * (self.verb == 'SUM')}{self.running};")
        lines += [f"BY {'HIGHEST' if key.descending else 'LOWEST'} {key.limit or ''} {key.name}" for key in self.keys]
        lines += [test.text for test in self.tests]
        if self.record_limit:
            lines.append(f"WHERE RECORDLIMIT EQ {self.record_limit}")
        if self.running and self.least_total is not None:
            lines.append(f"WHERE TOTAL SO_FAR GE {self.least_total}")
        settings = ["ON TABLE SET HOLDLIST PRINTONLY", "ON TABLE SET HOLDMISS ON"]
        return "\n".join([*lines, *settings, "ON TABLE PCHOLD FORMAT CSV", "END"])

    def uses_child(self):
        names = [*(name for _, name in self.shown), *(key.name for key in self.keys), self.running]
        return any(map(of_child, names)) or any(test in CHILD_TESTS for test in self.tests)


def of_child(name):
    return name in CHILD or name in CHILD_DEFINES


def answer(request, hosts, children):
    """The number of records, and the lines."""
    records = read(request, hosts, children)[: request.record_limit]
    ordered = records
    for key in reversed(request.keys):
        ordered = sorted(ordered, key=lambda r, name=key.name: (r[name] is not None, r[name]), reverse=key.descending)
    ordered = limited(ordered, request.keys)
    if request.verb == "PRINT":
        groups = [[record] for record in ordered]
    else:
        groups = [list(group) for _, group in groupby(ordered, lambda r: [r[key.name] for key in request.keys])]
    lines, so_far = [], 0
    for group in groups:
        line = [group[0][key.name] for key in request.keys]
        line += [aggregate(prefix, name, records if prefix == "TOT." else group) for prefix, name in request.shown]
        if request.running:
            so_far += n(aggregate("", request.running, group))
            line.append(so_far)
        if not request.running or request.least_total is None or so_far >= request.least_total:
            lines.append(line)
    return len(records), lines


def read(request, hosts, children):
    join = request.join if request.uses_child() else None
    real = [test for test in request.tests if set(test.uses) <= (HOST | CHILD).keys()]
    virtual = [test for test in request.tests if test not in real]

    def passes(record, tests):
        return all(test.work(record, None) for test in tests if set(test.uses) <= record.keys())

    records, before = [], {}
    for number, host in enumerate(hosts):
        record = host | {"host": number}
        matches = [child for child in children if child["CK"] == host["K"]]
        if join == "unique":
            record |= matches[0] if matches else {"CK": "", "Z": 0, "U": ""}
        if not passes(record, real):
            continue
        for name, define in DEFINES.items():
            record[name] = define.work(record, before)
        before = record
        if join in (None, "unique"):
            matches = [{}]
        elif join == "outer" and not matches and not any(test in CHILD_TESTS for test in request.tests):
            matches = [dict.fromkeys(CHILD)]
        for child in matches:
            whole = record | child
            whole |= {name: define.work(whole, None) for name, define in CHILD_DEFINES.items() if join}
            if passes(whole, real + virtual):
                records.append(whole)
    return records


def limited(records, keys):
    if not keys:
        return records
    groups = [list(group) for _, group in groupby(records, lambda record: record[keys[0].name])]
    return [record for group in groups[: keys[0].limit] for record in limited(group, keys[1:])]


def aggregate(prefix, name, records):
    if not of_child(name):
        records = {record["host"]: record for record in records}.values()
    values = [record[name] for record in records if record[name] is not None]
    if prefix in ("CNT.", "CNT.DST."):
        return len(values if prefix == "CNT." else set(values))
    if not values:
        return None
    kind = FORMATS[name][0]
    match prefix:
        case "MIN.":
            return min(values)
        case "MAX.":
            return max(values)
        case "FST.":
            return values[0]
        case "MDE.":
            return min(values, key=lambda value: (-Counter(values)[value], value))
        case "AVE.":
            mean = Decimal(sum(values)) / len(values)
            return int(mean) if kind == "I" else cents(mean)
    return values[-1] if prefix == "LST." or kind == "A" else sum(values)

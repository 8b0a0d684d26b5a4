"""Reads what a run has left, and compares that with what an unbroken run leaves."""

from collections import Counter

import pyarrow.parquet


def contents(case, site):
    """Each table's rows, each file's lines and the names in the listeners' folders, as multisets."""
    root, found = site.project.root, {}
    tables = [name for name, target in case.targets.items() if not target.path]
    with site.direct.connect() as connection:
        for table in (prefix + name for prefix in site.prefixes(case) for name in tables):
            found[table] = Counter(map(tuple, connection.exec_driver_sql(f"SELECT * FROM {table}")))
    for path in root.glob("data/[!.]*"):
        if path.suffix == ".parquet":
            found[path.stem] = Counter(tuple(row.values()) for row in pyarrow.parquet.read_table(path).to_pylist())
        else:
            found[path.stem] = Counter(tuple(line.split(",")) for line in path.read_text().splitlines())
    found["listeners' folders"] = Counter("/".join(path.parts[-2:]) for path in root.glob("inboxes/*/*/[!.]*"))
    return found


def differences(expected, found):
    lines = []
    for name in sorted(expected.keys() | found.keys()):
        wanted, got = expected.get(name, Counter()), found.get(name, Counter())
        if wanted != got:
            lines.append(f"{name} lacks {_shown(wanted - got)} and has too many of {_shown(got - wanted)}")
    return lines


def damage(case, first, expected, found):
    """What is wrong already in a run that has stopped on the way."""
    lines = []
    for name, start in first.items():
        target, end, got = case.targets.get(name.rpartition(".")[2]), expected[name], found.get(name, Counter())
        if target is None:
            continue
        if name.rpartition(".")[2].startswith("totals"):
            least, most, now = _totals(start), _totals(end), _totals(got)
            if now.keys() != most.keys() or not all(least[key] <= now[key] <= most[key] for key in most):
                lines.append(f"{name} has {now}, which is not between {least} and {most}")
        elif not target.is_computed:
            # A file that was removed lacks its header too.
            lost = Counter({row: count for row, count in ((start & end) - got).items() if row[0] != "ID"})
            if lost or (got - (start | end)):
                lines.append(f"{name} has lost {_shown(lost)} and has too many of {_shown(got - (start | end))}")
    return lines


def _totals(rows):
    return {int(row[0]): int(row[2]) for row in rows if row[0] != "ID"}


def _shown(rows):
    return sorted(rows.elements(), key=str) or "nothing"

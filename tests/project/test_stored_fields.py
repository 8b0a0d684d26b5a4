"""Where the check takes a file's first line for its header, a run must find the same fields."""

import random

from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.table_finding import find_start
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.project.stored_fields import description_of
from fexlang.errors import FexError
from fexlang.synonyms.model import field_names

ITEMS = [
    "shop",
    "Unit price",
    " a ",
    '"q"',
    '"a,b"',
    '"two\nlines"',
    "",
    "",
    "12",
    "1,5",
    "2031-01-02",
    "é",
    "x;y",
    "#",
]


def test_a_plain_header_gives_the_fields_of_a_run(tmp_path):
    draw, path, finder, plain = random.Random(1), tmp_path / "a.csv", Finder(Project.open(tmp_path)), 0
    for _ in range(3000):
        delimiter, width = draw.choice(",;\t|"), draw.randint(1, 3)
        rows = [draw.choices(ITEMS, k=draw.choice([width] * 6 + [0, 1, 4])) for _ in range(draw.randint(1, 6))]
        path.write_bytes(draw.choice(["\n", "\r\n"]).join(map(delimiter.join, rows)).encode())
        if titles := description_of(str(path), finder).titles:
            try:
                start = find_start(str(path), Delimited(delimiter=""), "utf-8-sig", "AUTO")
            except FexError:
                continue
            plain += 1
            assert field_names(titles) == field_names(start.titles), path.read_bytes()
    assert plain > 100

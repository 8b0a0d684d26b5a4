"""Runs the examples in the manual.

A `fex` block is a procedure that must succeed, unless it is marked `fails`. A `text` block straight after it is its
output. A block marked `file=NAME` is written to that file, for the rest of the page.
"""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [ROOT / "docs/tutorial.md", *sorted((ROOT / "docs/jobs").glob("*.md"))]
"""`test_guides.py` runs these, with their commands."""
BLOCK = re.compile(
    r"^```(?P<info>[^\n]+)\n(?P<body>.*?)^```\n(?:\n?```text(?: output)?\n(?P<output>.*?)^```\n)?", re.M | re.S
)


def name_of(page):
    """Such as `jobs/alerts.md`. The project's own README is `../README.md`."""
    return os.path.relpath(page, ROOT / "docs")


def has_examples(page):
    return re.search(r"^```fex(?! file=)", page.read_text(encoding="utf-8"), re.M)


def follow(block, project):
    if file := re.search(r"file=(\S+)", block["info"]):
        project.write({file[1]: block["body"]})
    elif block["info"].split()[0] == "fex":
        ran = project.run(block["body"])
        assert (ran.run.exit_status != 0) == ("fails" in block["info"]), f"{block['body']}\n{ran.stderr}"
        if block["output"] is not None:
            assert "\n".join(ran.lines).strip("\n") == block["output"].strip("\n"), block["body"]


@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page) and page not in GUIDES], ids=name_of)
def test_the_examples_run_as_shown(page, request):
    text = page.read_text(encoding="utf-8")
    project = request.getfixturevalue("new_project" if "file=agentsrv.toml" in text else "project")
    for block in BLOCK.finditer(text):
        follow(block, project)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert heading in [re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles]

"""The `test` command."""

import os
import re
import signal
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import click

from agentsrv.project.folder import find_root
from agentsrv_client.cli.layout import as_text
from agentsrv_client.cli.options import project_folder, project_option
from agentsrv_client.testing import Verdict, find_tests, run_tests

# They could lead a test, or a command that its shell line starts, to production.
_WITHHELD = ("AGENTSRV_PROFILE", "AGENTSRV_PROJECT", "AGENTSRV_URL", "AGENTSRV_TOKEN", "AGENTSRV_KEY")
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


@click.command(short_help="Run the tests, each in a copy of the project.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True))
@click.option("--junit", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML too.")
@project_option
def test(paths: tuple[str, ...], junit: Path | None) -> None:
    """Run each test_*.fex in a temporary copy of the project, and exit 1 if one fails or there is none.

    A folder stands for the tests at any depth in it. The default is the project.

    \b
    Examples:
      agentsrv test
      agentsrv test procedures/sales --junit results.xml
    """
    root = find_root(project_folder())
    paths = paths or (os.path.relpath(root),)
    if junit:
        junit.unlink(missing_ok=True)  # an earlier report must not pass for this one
    files = find_tests(paths, root)
    if not files:
        raise click.ClickException(f"there is no test_*.fex in {', '.join(paths)}")
    for name in _WITHHELD:
        os.environ.pop(name, None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the copy is removed
    verdicts = []
    with closing(run_tests(files, root)) as running:
        for verdict in running:
            verdicts.append(verdict)
            _show(verdict)
    failed = sum(bool(verdict.failure) for verdict in verdicts)
    click.echo(f"{len(verdicts) - failed} passed, {failed} failed")
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        _junit(verdicts).write(junit, encoding="utf-8", xml_declaration=True)
    click.get_current_context().exit(1 if failed else 0)


def _show(verdict: Verdict) -> None:
    word = click.style("FAILED", "red", bold=True) if verdict.failure else click.style("passed", "green")
    click.echo(f"{word} {_text(verdict.file)} ({verdict.seconds:.1f} s)")
    for line in verdict.log if verdict.failure else ():
        click.echo(f"  {_text(line)}")


def _junit(verdicts: list[Verdict]) -> ElementTree.ElementTree:
    totals = {
        "tests": str(len(verdicts)),
        "failures": str(sum(bool(verdict.failure) for verdict in verdicts)),
        "errors": "0",
        "time": f"{sum(verdict.seconds for verdict in verdicts):.3f}",
    }
    suites = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(suites, "testsuite", totals, name="agentsrv")
    for verdict in verdicts:
        file = Path(_text(verdict.file))
        names = {"classname": ".".join(file.parent.parts) or "project", "name": file.stem, "file": str(file)}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{verdict.seconds:.3f}")
        if failure := verdict.failure:
            message = _text(failure.message.partition("\n")[0])
            element = ElementTree.SubElement(case, "failure", message=message, type=f"FOC{failure.code:03}")
            element.text = _text("\n".join(failure.lines()))
        ElementTree.SubElement(case, "system-out").text = _text("\n".join(verdict.log))
    return ElementTree.ElementTree(suites)


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", as_text(text))

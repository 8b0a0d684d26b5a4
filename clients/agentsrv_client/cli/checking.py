"""The `check` command, which lists the problems in procedures and synonyms."""

import os
import re
from collections import Counter

import click

from agentsrv.documents.naming import with_names_checked
from agentsrv.project.checking import files_in
from agentsrv.project.checking_many import check_files
from agentsrv_client.cli.layout import print_json_list, table
from agentsrv_client.cli.options import json_option, open_project, project_option
from fexlang.checking.findings import Problem, Report
from fexlang.errors import Code

_MOST_CAUSES = 15
_CAUSES: dict[int, str] = {
    Code.PROCEDURE_NOT_FOUND: "unknown procedure",
    Code.SYNONYM_NOT_FOUND: "unknown synonym",
    Code.FIELD_NOT_FOUND: "unknown field",
    Code.CONNECTION_ERROR: "unknown connection",
    Code.DATA_FILE_NOT_FOUND: "shell line before the -RUN that writes its file",
    Code.FUNCTION_NOT_FOUND: "unknown function",
    Code.LABEL_NOT_FOUND: "unknown label",
    Code.COMMAND_NOT_RECOGNISED: "unknown command",
    Code.WRONG_ARGUMENT: "wrong arguments of a function",
    Code.BAD_PARAMETER: "wrong arguments of a call",
    Code.BAD_SETTING: "unknown setting or value",
    Code.BAD_FLOW: "fault in a flow",
    Code.BAD_SYNONYM: "fault in a synonym",
    Code.BAD_NAME: "name that breaks a pattern",
    Code.LIMIT_EXCEEDED: "past a limit",
    Code.FILE_ERROR: "unreadable file",
}


@click.command(short_help="Find errors without running anything.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True, readable=False))
@click.option("--syntax-only", is_flag=True, help="Do not look up what the files refer to.")
@json_option
@project_option
def check(paths: tuple[str, ...], syntax_only: bool, as_json: bool) -> None:
    """List every problem in procedures and synonyms, and exit 1 if there is one.

    A folder stands for the .fex, .scl, .prf, .mas and .acx files at any depth in it. The default is the project.

    \b
    Examples:
      agentsrv check
      agentsrv check procedures/sales
      agentsrv check --syntax-only --json old_server/apps
    """
    project = open_project(needs_variables=False)
    paths = paths or (os.path.relpath(project.root),)
    files = files_in(paths)
    if not files:
        raise click.UsageError(f"there is no .fex, .scl, .prf, .mas or .acx file in {', '.join(paths)}")
    reports = []
    for checked in check_files(project, files, syntax_only=syntax_only):
        report = with_names_checked(checked, project.config.names)
        reports.append(report)
        if not as_json:
            for note in report.notes:
                click.echo(f"{note.file}:{note.line}:{note.column}: note: {note.message}", err=True)
            for problem in report.problems:
                click.echo(problem)
    if as_json:
        print_json_list(reports)
    click.echo("\n".join(_summary(reports)), err=True)
    if not all(report.ok for report in reports):
        click.get_current_context().exit(1)


def _summary(reports: list[Report]) -> list[str]:
    problems = Counter(_cause(problem) for report in reports for problem in report.problems)
    files = Counter(cause for report in reports for cause in dict.fromkeys(map(_cause, report.problems)))
    notes = sum(not note.code for report in reports for note in report.notes)
    failed = sum(not report.ok for report in reports)
    closing = f"{_counted(len(reports), 'file')} checked: "
    closing += f"{_counted(problems.total(), 'problem')} in {_counted(failed, 'file')}" if failed else "no problems"
    closing += f"; {_counted(notes, 'place')} not judged" if notes else ""
    if failed < 2:
        return [closing]
    rows = [(count, problems[cause], cause) for cause, count in files.most_common(_MOST_CAUSES)]
    more = [f"and {_counted(len(files) - len(rows), 'rarer cause')}"] if len(files) > len(rows) else []
    return ["", *table([("FILES", "PROBLEMS", "CAUSE"), *rows]), *more, closing]


def _cause(problem: Problem) -> str:
    if problem.code == Code.NOT_SUPPORTED:
        return re.split("[;:] ", problem.message)[0]
    return _CAUSES.get(problem.code, "syntax")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

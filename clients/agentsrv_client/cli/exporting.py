"""The `export` command, which prints a shell or batch script that runs a procedure."""

import os
import re
import shlex
import shutil
import sys

import click

from agentsrv.project.finder import Finder
from agentsrv_client.cli.options import names_file, open_project, project_option


@click.command(short_help="Print a launcher for an outside scheduler.")
@click.argument("name", metavar="NAME|FILE")
@click.option("--format", "format_", type=click.Choice(["sh", "bat"]), default="sh", help="For sh, or for cmd.exe.")
@project_option
def export(name: str, format_: str) -> None:
    """Print a script that runs a procedure from any folder, and passes on its arguments and exit status.

    \b
    Example:
      agentsrv export sales/load --format sh > load.sh
      sh load.sh MONTH=202601 --single-instance
    """
    project = open_project(needs_variables=False)
    finder = Finder(project)
    path = finder.procedure(os.path.abspath(name) if names_file(name) else name)
    if format_ == "sh":
        click.echo(sh_launcher(_program(), str(project.root), project.relative(path)), nl=False)
    else:
        # With its ending, since a script and the procedure that was imported from it have one name.
        procedure = finder.name_of(path) + os.path.splitext(path)[1]
        click.echo(bat_launcher(str(project.root), procedure).encode(), nl=False)


def _program() -> str:
    """Give the full path of `agentsrv`, since a scheduler has a PATH of its own."""
    return os.path.abspath(shutil.which(sys.argv[0]) or shutil.which("agentsrv") or sys.argv[0])


def sh_launcher(program: str, root: str, procedure: str) -> str:
    lines = [
        "#!/bin/sh",
        "# Arguments are those of `agentsrv run`: P=value and options.",
        f"cd {shlex.quote(root)} || exit 1",
        f'exec {shlex.quote(program)} run --project . {shlex.quote(_no_option(procedure))} "$@"',
    ]
    return "\n".join(lines) + "\n"


def bat_launcher(root: str, procedure: str) -> str:
    """Write a Windows batch file. On that host `agentsrv` is on the PATH, and AGENTSRV_PROJECT may move the project."""
    lines = [
        "@echo off",
        "rem Arguments are those of `agentsrv run`: P=value and options.",
        # Otherwise a ! in a name would start a variable. Clearing ERRORLEVEL uncovers the real exit status.
        "setlocal EnableExtensions DisableDelayedExpansion",
        'set "ERRORLEVEL="',
        *([] if (root + procedure).isascii() else ["chcp 65001 >nul"]),
        f'if not defined AGENTSRV_PROJECT set "AGENTSRV_PROJECT={_for_cmd(root)}"',
        f'agentsrv run "{_for_cmd(_no_option(procedure))}" %*',
        "exit /b %ERRORLEVEL%",
    ]
    return "\r\n".join(lines) + "\r\n"


def _no_option(procedure: str) -> str:
    return f"./{procedure}" if procedure.startswith("-") else procedure


def _for_cmd(text: str) -> str:
    """Escape text between cmd's double quotes, where only % is special. A quote or a line end is refused."""
    if re.search(r'["\0-\x1f]', text):
        raise click.ClickException(f"a batch file cannot hold the name {text!r}")
    return text.replace("%", "%%")

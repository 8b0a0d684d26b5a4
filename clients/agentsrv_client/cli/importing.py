"""The `import` command, which writes a SortCL script out as a procedure and its synonyms."""

import os
from pathlib import Path

import click

from agentsrv.project.files import read_text, written_aside
from agentsrv.project.scripts import is_script, translated
from agentsrv_client.cli.options import open_project, project_option


@click.command("import", short_help="Translate a SortCL script into a procedure.")
@click.argument("script", metavar="FILE.scl", type=click.Path(exists=True, dir_okay=False))
@click.option("--force", is_flag=True, help="Replace files that exist and differ.")
@project_option
def import_(script: str, force: bool) -> None:
    """Write FILE.fex and its synonyms beside a SortCL script. They do what running the script does.

    \b
    Example:
      agentsrv import procedures/sales/month_end.scl
    """
    if not is_script(script):
        raise click.UsageError(f"{script} is no SortCL script: its name does not end in .scl")
    path = os.path.join(os.path.realpath(os.path.dirname(script)), os.path.basename(script))
    translation = translated(open_project(needs_variables=False), path, read_text(script, script), script)
    for error in translation.problems:
        click.echo(f"{error.places[0]}: {error}", err=True)
    if translation.problems:
        click.get_current_context().exit(1)
    files = {Path(script).with_suffix(".fex"): translation.procedure}
    files |= {Path(script).with_name(name): text for name, text in translation.synonyms.items()}
    for file, text in files.items():
        if not force and file.exists() and file.read_bytes() != text.encode():
            raise click.ClickException(f"{file} exists and differs, so nothing was written; --force replaces it")
    for file, text in files.items():
        with written_aside(str(file.absolute())) as draft:
            Path(draft).write_text(text, encoding="utf-8")
        click.echo(f"wrote {file}", err=True)

"""`init`."""

import shutil
from pathlib import Path

import click

import agentsrv
from agentsrv.project.config import FILE_NAME
from agentsrv_client.cli.options import project_folder, project_option

_CONFIGURATION = """\
# This file marks the project folder. Every setting is optional: remove a # to change one.
# ${NAME} in a value takes that environment variable.

[agents]
# How many agents may work at once. One that waits does not count.
# maximum = 16

[mail]
# url = "smtp://localhost:25"
# sender = "agentsrv@localhost"
"""

_SUGGESTIONS = """\
try: agentsrv run demo/split_by_state

or the example for the product that you know, which the README.md in its folder explains:
  DataMigrator  agentsrv run datamigrator/nightly_copy
  DataFlux      agentsrv run dataflux/contacts_fork
  Voracity      agentsrv run voracity/month_end
  Pentaho       agentsrv run pentaho/row_grouping
  DataStage     agentsrv run datastage/loan_master --profile loans_dev"""


@click.command(short_help="Make a project with the examples.")
@project_option
def init() -> None:
    """Write agentsrv.toml and copy the example procedures into this folder. No file is overwritten.

    \b
    Example:
      mkdir nightly && cd nightly && agentsrv init
    """
    root = Path(project_folder() or ".")
    root.mkdir(parents=True, exist_ok=True)
    package = Path(agentsrv.__file__).parent
    examples = package / "examples" if (package / "examples").is_dir() else package.parent / "procedures"
    written = kept = 0
    for source in sorted(examples.rglob("*")):
        inside = source.relative_to(examples)
        if not source.is_file() or any(part.startswith(".") for part in inside.parts):
            continue
        target = root / "procedures" / inside
        if target.exists() or target.is_symlink():
            kept += 1
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        written += 1
    if (root / FILE_NAME).exists():
        kept += 1
    else:
        (root / FILE_NAME).write_text(_CONFIGURATION)
        written += 1
    click.echo(f"wrote {written} files" + (f", and kept {kept} that were there" if kept else ""), err=True)
    click.echo(_SUGGESTIONS, err=True)

"""The `init` command, which starts a project."""

from collections.abc import Iterator
from pathlib import Path

import click

import agentsrv
from agentsrv.project.config import FILE_NAME
from agentsrv_client.cli.options import project_folder, project_option
from fexlang.plurals import plural

_CONFIGURATION = """\
# This file marks the project folder. Every setting is optional: remove a # to change one.
# ${NAME} in a value takes that environment variable.

[agents]
# How many agents may work at once. One that waits does not count.
# maximum = 16

[connections]
# dw = "postgresql://etl:password@localhost/warehouse"

[locations]
# lake = { url = "s3://lake/raw", key = "made-up-key", secret = "made-up-secret" }

[mail]
# url = "smtp://localhost:25"
# sender = "agentsrv@localhost"
# on_failure = "ops@example.com"

[alerts]
# urls = ["json://localhost:9000/hook"]

# `agentsrv test` reaches only these, and nothing above.
[test.connections]
# dw = "sqlite:///test_dw.db"

[test.locations]
"""

_EXAMPLES_LOCATION = 'partner = "out/partners"  # for the example partners/exchange\n'

_SUGGESTIONS = """\
try: agentsrv run demo/split_by_state
     agentsrv run warehouse/sync_tables
     agentsrv run partners/exchange
     agentsrv test

or the example for the product that you know, which the README.md in its folder explains:
  DataMigrator  agentsrv run datamigrator/nightly_copy
  DataFlux      agentsrv run dataflux/contacts_fork
  Voracity      agentsrv run voracity/month_end
  Pentaho       agentsrv run pentaho/row_grouping
  DataStage     agentsrv run datastage/loan_master --profile loans_dev

A bare name such as `orders` finds the examples' files too: for real work, start with agentsrv init --empty."""


@click.command(short_help="Make a project with the examples.")
@click.option("--empty", is_flag=True, help="Leave out the examples.")
@project_option
def init(empty: bool) -> None:
    """Write agentsrv.toml and copy the example procedures into this folder. No file is overwritten.

    \b
    Examples:
      mkdir trial && cd trial && agentsrv init
      mkdir nightly && cd nightly && agentsrv init --empty
    """
    root = Path(project_folder() or ".")
    (root / "procedures").mkdir(parents=True, exist_ok=True)
    files = {root / FILE_NAME: _CONFIGURATION.encode()}
    if not empty:
        files[root / FILE_NAME] = _CONFIGURATION.replace("locations]\n", "locations]\n" + _EXAMPLES_LOCATION).encode()
        files |= {root / "procedures" / name: content for name, content in _examples()}
    new = [target for target in files if not (target.exists() or target.is_symlink())]
    for target in new:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(files[target])
    kept = f", and kept {len(files) - len(new)} that were there" if len(new) < len(files) else ""
    click.echo(f"wrote {len(new)} {plural('file', len(new))}{kept}", err=True)
    click.echo("put procedures in procedures/, or in folders under it" if empty else _SUGGESTIONS, err=True)


def _examples() -> Iterator[tuple[Path, bytes]]:
    package = Path(agentsrv.__file__).parent
    examples = package / "examples" if (package / "examples").is_dir() else package.parent / "procedures"
    for source in sorted(examples.rglob("*")):
        name = source.relative_to(examples)
        if source.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            yield name, source.read_bytes()

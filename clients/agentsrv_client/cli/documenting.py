"""The `graph`, `describe` and `impact` commands, which document procedures without running them."""

import os
from collections import Counter

import click

from agentsrv.documents.catalog import Catalog, Document
from agentsrv.documents.description import description
from agentsrv.documents.diagram import printable
from agentsrv.documents.impact import Hit
from agentsrv.documents.impact import impact as hits_for
from agentsrv.documents.notations import dot, mermaid
from agentsrv.documents.outlines import diagram_of
from agentsrv.documents.svg import svg
from agentsrv.documents.terminal import as_text
from agentsrv.project.masking import SourceMask
from agentsrv.project.secrets import secrets_of
from agentsrv_client.cli.layout import print_json_list, table
from agentsrv_client.cli.options import json_option, names_file, open_project, project_option

_FORMATS = {"text": as_text, "mermaid": mermaid, "dot": dot, "svg": svg}
_MOST_UNCERTAIN = 20


@click.command(short_help="Draw a procedure.")
@click.argument("name")
@click.option("--format", "format", type=click.Choice(list(_FORMATS)), default="text", help="By default, text.")
@project_option
def graph(name: str, format: str) -> None:
    """Draw a procedure's flow; if it has none, its calls, or else its sources and targets.

    \b
    Example:
      agentsrv graph demo/split_by_state
      agentsrv graph demo/split_by_state --format svg > split.svg
    """
    document = _document(name)
    diagram = diagram_of(document)
    if diagram is None:
        raise click.ClickException(f"{document.file} has no steps, calls or data to draw")
    click.echo(_FORMATS[format](diagram))


@click.command(short_help="Document a procedure in Markdown.")
@click.argument("name")
@project_option
def describe(name: str) -> None:
    """Print a page with the parameters, schedules, diagram, steps and data of a procedure and of all that it calls.

    \b
    Example:
      agentsrv describe demo/split_by_state > split_by_state.md
    """
    click.echo(description(_document(name)))


@click.command(short_help="Tell what uses a procedure, synonym, table or field.")
@click.argument("name")
@click.option("--all", "everything", is_flag=True, help="List every uncertain place, however many there are.")
@json_option
@project_option
def impact(name: str, everything: bool, as_json: bool) -> None:
    """List who calls a procedure, or who reads, writes or iterates over a synonym, a table or a field.

    \b
    Example:
      agentsrv impact one_state
      agentsrv impact orders.AMOUNT --json
      agentsrv impact "stg.orders IN dw"
    """
    hits = hits_for(_catalog(as_written=True), name)
    if as_json:
        print_json_list(hits)
        return
    sections: dict[str, list[Hit]] = {}
    for hit in sorted(hits, key=lambda hit: ("certain", "run time", "mention").index(hit.certainty)):
        sections.setdefault(_heading(hit, name), []).append(hit)
    blocks = (
        []
        if any(hit.certainty == "certain" for hit in hits)
        else [f"Nothing {'certainly ' if hits else ''}uses {name}."]
    )
    for heading, found in sections.items():
        most = len(found) if everything or found[0].certainty == "certain" else _MOST_UNCERTAIN
        lines = table([_row(hit) for hit in found[:most]])
        if rest := Counter(hit.file for hit in found[most:]):
            lines.append(f"and {rest.total():,} more, in {len(rest):,} of the files; --all lists them")
        blocks.append("\n  ".join([heading, *map(printable, lines)]))
    click.echo("\n\n".join(blocks))


def _heading(hit: Hit, name: str) -> str:
    if hit.certainty == "certain":
        return f"{'Indirect uses' if hit.indirect else 'Uses'} of the {hit.kind} {name}"
    return "Other lines that mention it" if hit.certainty == "mention" else "Known only at run time"


def _row(hit: Hit) -> tuple[str, ...]:
    place = f"{hit.file}:{hit.line}"
    return (place, hit.text) if hit.certainty == "mention" else (place, f"{hit.role} {hit.name or hit.text}", hit.how)


def _catalog(*, as_written: bool = False) -> Catalog:
    project = open_project(needs_variables=False)
    return Catalog(project, SourceMask(project, secrets_of(project)), as_written=as_written)


def _document(name: str) -> Document:
    return _catalog().at(os.path.abspath(name)) if names_file(name) else _catalog().named(name)

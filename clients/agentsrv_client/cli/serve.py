"""The `serve` command, which starts the HTTP server."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click

from agentsrv.project.folder import Project
from agentsrv.supervisor.launcher import Launcher
from agentsrv_client.cli.options import open_project, project_option


@click.command(short_help="Serve the project over HTTP.")
@click.option("--host", metavar="H", help="The address to listen on; by default 127.0.0.1.")
@click.option("--port", metavar="P", type=click.IntRange(0, 65535), help="By default 8121; 0 takes any free one.")
@click.option("--profile", metavar="NAME", envvar="AGENTSRV_PROFILE", help="The profile of runs that name none.")
@project_option
def serve(host: str | None, port: int | None, profile: str | None) -> None:
    """Take runs over HTTP, and show the web console, until SIGTERM or Ctrl-C.

    The first start writes an administrator's token to .agentsrv/token.

    \b
    Examples:
      agentsrv serve
      agentsrv serve --port 9000 --profile prod
    """
    project = open_project()
    settings = project.config.server
    with launched(project, warm=not project.config.cluster.broker) as launcher:
        # Imported only now, so that the template loads on another core meanwhile.
        import asyncio

        from agentsrv.server import serving

        asyncio.run(serving.serve(launcher, host or settings.host, settings.port if port is None else port, profile))


@contextmanager
def launched(project: Project, *, warm: bool = True) -> Iterator[Launcher]:
    """Make a launcher, and log to standard error, for a command that runs until it is stopped."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("agentsrv").setLevel(logging.INFO)
    launcher = Launcher(project)
    try:
        if warm:
            launcher.template()
        yield launcher
    finally:
        launcher.close()

"""The `worker` and `workers` commands, which start and list a cluster's workers."""

import click
import msgspec

from agentsrv_client.cli.layout import print_table, table
from agentsrv_client.cli.options import (
    connect,
    connection_options,
    json_option,
    open_project,
    project_option,
)
from fexlang.errors import Code, FexError
from fexlang.queues import DEFAULT_QUEUE, queue_name

_NO_CLUSTER = "this project has no cluster: agentsrv.toml sets no [cluster] broker"


@click.command(short_help="Do a cluster's runs on this host.")
@click.option("--queues", metavar="A,B", default=DEFAULT_QUEUE, help="The queues to serve; by default `default`.")
@click.option("--slots", metavar="N", type=click.IntRange(1), help="How many agents may work here at once.")
@click.option("--name", metavar="NAME", help="For the history and the listings; by default HOST:PID.")
@project_option
def worker(queues: str, slots: int | None, name: str | None) -> None:
    """Take runs from the cluster's queues. SIGTERM or Ctrl-C lets those at work end; a second one interrupts them.

    \b
    Examples:
      agentsrv worker
      agentsrv worker --queues default,warehouse --slots 8
    """
    from agentsrv_client.cli.serve import launched

    names = tuple(dict.fromkeys(queue_name(each.strip()) for each in queues.split(",")))
    project = open_project()
    config, replace = project.config, msgspec.structs.replace
    if not config.cluster.broker:
        raise FexError(Code.BAD_CONFIGURATION, _NO_CLUSTER)
    project.config = replace(config, agents=replace(config.agents, maximum=slots or config.agents.maximum))
    with launched(project) as launcher:
        import asyncio

        from agentsrv.cluster.worker import work

        asyncio.run(work(launcher, name, names))


@click.command(short_help="List a cluster's workers and queues.")
@json_option
@connection_options
def workers(as_json: bool) -> None:
    """List the workers that are alive, and how many runs wait in each queue.

    \b
    Example:
      agentsrv workers
    """
    cluster = connect().workers()
    if as_json:
        click.echo(msgspec.json.encode(cluster))
        return
    rows = [[x.name, x.host, x.state, ",".join(x.queues), x.slots, x.running, x.waiting] for x in cluster.workers]
    header = ["NAME", "HOST", "STATE", "QUEUES", "SLOTS", "RUNNING", "WAITING"]
    print_table(header, rows, if_empty="no worker is running" if cluster.configured else _NO_CLUSTER)
    if rows := [[each.name, each.queued, each.workers] for each in cluster.queues]:
        if cluster.workers:
            click.echo()
        click.echo("\n".join(table([["QUEUE", "QUEUED", "WORKERS"], *rows])))

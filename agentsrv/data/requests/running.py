"""What TABLE and MATCH FILE both do before and after their own work."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TypeVar

from msgspec import structs

from agentsrv.data.requests.context import Context, request_context, with_settings
from agentsrv.data.sources.reading import run_reading
from agentsrv.data.workspace import Workspace
from fexlang.destinations import Destination
from fexlang.holes import Holes, fill
from fexlang.requests.syntax import Request, Setting
from fexlang.settings import check_setting, setting_warnings
from fexlang.values import plain

Answer = TypeVar("Answer")


def begun(settings: Iterable[Setting], holes: Holes, workspace: Workspace) -> AbstractContextManager[Context]:
    overrides = {}
    for setting in settings:
        name, value = check_setting(setting.name, plain(fill(setting.value, holes)), setting.offset)
        workspace.log("warning", setting_warnings(name, value))
        overrides[name] = value
    return request_context(with_settings(workspace, overrides), holes)


def filled(destination: Destination, context: Context) -> Destination:
    if not context.holes:
        return destination
    texts = {name: context.text(getattr(destination, name)) for name in ("delimiter", "enclosure", "record_delimiter")}
    name = context.path(destination.name) if destination.name else ""
    return structs.replace(destination, name=name, dataset=fill(plain(destination.dataset), context.holes), **texts)


def read(request: Request, context: Context, work: Callable[[], Answer]) -> tuple[Answer, int]:
    """Do the work under the request's rules for bad records, and count those."""
    return run_reading(context.workspace, work, error_limit=request.error_limit, rejects=context.text(request.rejects))


def count(context: Context, records: int, lines: int, rejected: int, *, written: int) -> None:
    statistics = {"&RECORDS": records, "&LINES": lines, "&REJECTS": rejected}
    context.workspace.count(statistics, read=records, written=written, rejected=rejected)

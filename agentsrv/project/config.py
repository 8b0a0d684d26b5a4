"""Reads and checks `agentsrv.toml`."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agentsrv.project.alert_settings import url_faults
from agentsrv.project.files import read_text
from agentsrv.project.locations import location_faults
from fexlang.errors import Code, FexError, Place, suggestion

FILE_NAME = "agentsrv.toml"
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")

# A section that is not listed has its defaults in a test, so a new one reaches nothing there.
_KEPT_IN_TESTS = ("agents", "paths", "files", "secrets", "limits", "names", "test")

Positive = Annotated[int, Meta(gt=0)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Agents(Section, frozen=True):
    maximum: Positive = 16
    """How many may work at once; a waiting agent does not count."""
    memory_mb: Annotated[int, Meta(ge=64)] | None = None
    """What one agent may use; its requests spill to disk to keep within it."""
    cache_mb: Annotated[int, Meta(ge=0)] = 4096
    """The disk space for columnar copies of large text files that are read again and again."""
    suspend_after_seconds: Annotated[float, Meta(ge=0, le=86400 * 365)] = 5
    """How long a flow must only have waited before it gives its process up."""


class Limits(Section, frozen=True):
    # A cancel goes down a chain of runs by recursion, so its length must suit Python's stack.
    child_depth: Annotated[int, Meta(gt=0, le=100)] = 32
    unfinished_children: Positive = 100_000
    """Under one top run, at all depths."""
    log_mb: Positive = 2048
    """What a top run and its descendants may log, and raise as events."""
    waiting_agents: Positive | None = None
    """Of those that keep their process."""
    waiting_mb: Positive | None = None
    """The memory of those processes together; by default half of the machine's."""
    waiting_clients: Positive = 2000
    """Requests that wait for a run's end or follow its log."""


class Mail(Section, frozen=True):
    url: str = "smtp://localhost:25"
    sender: str = "agentsrv@localhost"
    on_failure: str = ""
    ca_file: str = ""
    """The certificates to trust instead of the system's, as PEM."""
    verify: bool = True
    """Whether the server's certificate is checked."""


class Alerts(Section, frozen=True):
    urls: tuple[str, ...] = ()
    """Apprise URLs. An empty one is left out."""


class Lineage(Section, frozen=True):
    url: str = ""
    """Where OpenLineage events are posted."""
    namespace: Annotated[str, Meta(min_length=1)] = "agentsrv"
    """That of the jobs."""
    api_key: str = ""


class Server(Section, frozen=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8121
    public_url: str = ""
    """The web console's address as its users see it, for the links in alerts."""
    certificate: str = ""
    """A PEM file. With it the server speaks TLS, and only TLS."""
    key: str = ""
    grace_seconds: Annotated[float, Meta(ge=0)] = 60
    """How long the runs at work may go on after SIGTERM."""
    request_mb: Positive = 16
    queue_limit: Positive = 100_000
    """How many runs may be unfinished before a client's next one is turned away."""


class Store(Section, frozen=True):
    url: str = ""
    """A PostgreSQL database, in place of the SQLite file."""
    lease_seconds: Annotated[float, Meta(ge=1, le=3600)] = 30
    """How long after its last sign of life a supervisor on another host counts as dead. It gives up after half."""


class Names(Section, frozen=True):
    """Regular expressions to which `check` holds whole names."""

    procedures: str = ""
    synonyms: str = ""
    steps: str = ""
    variables: str = ""

    def __post_init__(self) -> None:
        for kind, pattern in msgspec.structs.asdict(self).items():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"the pattern for {kind} is no regular expression: {error}") from None


class History(Section, frozen=True):
    keep_days: Annotated[float, Meta(gt=0, le=36_500)] = 90
    """How long after its end a run is removed."""


class Cluster(Section, frozen=True):
    broker: str = ""
    """The URL of RabbitMQ or Redis. With it, runs are done by `agentsrv worker`, on any host."""
    ca_file: str = ""
    """The certificates to trust instead of the system's, as PEM."""


class Files(Section, frozen=True):
    allowed: tuple[str, ...] = ()
    """The folders outside the project to which outside text may lead a path."""
    max_expansion: Positive = 200
    """How many times its own size a compressed file or a zip member may be, once it is unpacked."""


class SecretFile(Section, frozen=True):
    file: Annotated[str, Meta(min_length=1)]


class Test(Section, frozen=True):
    """What `agentsrv test` may reach. Nothing else uses it, or needs its variables."""

    connections: dict[str, str] = {}
    locations: dict[str, str | dict[str, Any]] = {}
    programs: bool = False
    """Whether shell lines and Python steps may run."""
    timeout_seconds: Annotated[float, Meta(gt=0)] = 600


class Config(Section, frozen=True):
    agents: Agents = Agents()
    connections: dict[str, str] = {}
    """SQLAlchemy URLs, by name."""
    locations: dict[str, str | dict[str, Any]] = {}
    """Places for files, by name. See `agentsrv.project.locations`."""
    paths: dict[str, str] = {}
    """The folder here for each Windows drive or folder."""
    files: Files = Files()
    secrets: dict[str, str | SecretFile] = {}
    limits: Limits = Limits()
    mail: Mail = Mail()
    alerts: Alerts = Alerts()
    lineage: Lineage = Lineage()
    names: Names = Names()
    server: Server = Server()
    store: Store = Store()
    history: History = History()
    cluster: Cluster = Cluster()
    test: Test = Test()


def load_config(root: Path, *, needs_variables: bool = True, for_test: bool = False) -> Config:
    """The project's configuration; the defaults if it has none.

    Unless it `needs_variables`, a setting with an unset variable is left out, and a connection, location or secret
    is empty. The configuration `for_test` has the connections and locations of `[test]`, and nothing that sends.
    """
    path = root / FILE_NAME
    if not path.exists():
        return Config()
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings = tomllib.loads(text)
        config = msgspec.convert(
            _with_environment(_in_use(settings, needs_variables, for_test), text), Config, strict=False
        )
    except (OSError, UnicodeError) as error:
        raise _fault(f"cannot be read: {error}", 0) from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r" \(at line (\d+), column \d+\)", str(error))
        cause = re.sub(
            r"Cannot declare \('(\w+)',\) twice", r"[\1] is there twice; put its settings together", str(error)
        )
        raise _fault(cause.split(" (at ")[0], int(line[1]) if line else text.count("\n") or 1) from None
    except msgspec.ValidationError as error:
        raise _explain(str(error), text) from None
    if for_test:
        kept = {name: getattr(config, name) for name in _KEPT_IN_TESTS}
        config = Config(connections=config.test.connections, locations=config.test.locations, **kept)
    if config.cluster.broker and not config.store.url and needs_variables:
        cause = "hosts cannot share a SQLite file, so store.url must name a PostgreSQL database"
        raise _fault(f"cluster.broker: {cause}", _line_of(text, r"\bbroker\s*="))
    for name, cause in location_faults(config.locations):
        section = "test.locations" if for_test else "locations"
        number = _line_of(text, rf"^\s*(\[?{section}\.)?\W?{re.escape(name)}\b", _line_of(text, rf"^\s*\[{section}\b"))
        raise _fault(f"{section}.{name}: {cause}", number)
    if config.mail != Mail():
        from agentsrv.project.mail_settings import mail_faults

        for name, cause in mail_faults(config.mail.url, config.mail.sender, config.mail.on_failure):
            raise _fault_in(f"mail.{name}", cause, text)
    for name, cause in url_faults(config.alerts.urls, config.server.public_url, config.lineage.url):
        raise _fault_in(name, cause, text)
    return config


def variables_in(root: Path) -> list[str]:
    """The environment variables that the configuration mentions."""
    return [name for name, _ in _VARIABLE.findall(read_text(str(root / FILE_NAME), FILE_NAME))]


def _with_environment(value: Any, text: str) -> Any:
    def look_up(found: re.Match[str]) -> str:
        if found[2] is not None:
            return os.environ.get(found[1]) or found[2]
        if found[1] not in os.environ:
            raise _fault(f"the environment variable {found[1]} is not set", _line_of(text, re.escape(found[0])))
        return os.environ[found[1]]

    if isinstance(value, dict):
        return {key: _with_environment(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_environment(item, text) for item in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _in_use(settings: dict[str, Any], needs_variables: bool, for_test: bool) -> dict[str, Any]:
    """Leave out the settings whose variables are unset, where they are not needed."""
    lenient = _without_unset(settings)
    needed = [name for name in settings if needs_variables and (name == "test") == for_test]
    return lenient | {name: settings[name] for name in needed}


def _without_unset(settings: dict[str, Any]) -> dict[str, Any]:
    def is_set(value: object) -> bool:
        return all(found[2] is not None or found[1] in os.environ for found in _VARIABLE.finditer(str(value)))

    def section(name: str, values: dict[str, Any]) -> dict[str, Any]:
        names = dict.fromkeys(values if name in ("connections", "locations", "secrets") else (), "")
        return names | {key: value for key, value in values.items() if is_set(value)}

    return {name: section(name, values) if isinstance(values, dict) else values for name, values in settings.items()}


def _explain(complaint: str, text: str) -> FexError:
    cause, _, where = complaint.partition(" - at `$.")
    keys = re.findall(r"\w+", where)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause):
        section: Any = Config()
        for key in keys:
            section = getattr(section, key)
        keys.append(unknown[1])
        message = f"unknown setting {'.'.join(keys)}{suggestion(unknown[1], section.__struct_fields__)}"
    else:
        message = f"{'.'.join(keys)}: {cause[0].lower()}{cause[1:].replace('`', '')}"
    return _fault(message, _line_of(text, rf"^\s*\[?{re.escape(keys[-1])}\b") if keys else 0)


def _line_of(text: str, pattern: str, start: int = 1) -> int:
    lines = enumerate(text.split("\n"), 1)
    return next((number for number, line in lines if number >= start and re.search(pattern, line)), 0)


def _fault_in(setting: str, cause: str, text: str) -> FexError:
    section, name = setting.split(".")
    start = _line_of(text, rf"^\s*\[?{section}\b")
    return _fault(f"{setting}: {cause}", _line_of(text, rf"\b{name}\s*=", start=start))


def _fault(message: str, line: int) -> FexError:
    return FexError(Code.BAD_CONFIGURATION, message, place=Place(FILE_NAME, line))

"""The secrets that a project's configuration and its environment hold."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from agentsrv.project import keys, tokens
from agentsrv.project.alert_settings import tokens_in
from agentsrv.project.config import FILE_NAME, SecretFile, variables_in
from agentsrv.project.folder import Project
from fexlang.engines import url_passwords
from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import Secrets, shortened

_SECRET_VARIABLE = re.compile("TOKEN|SECRET|PASSWORD|KEY", re.IGNORECASE)
_MOST_BYTES = 65_536


def secrets_of(project: Project) -> Secrets:
    return Secrets([*_configured(project), os.environ.get(tokens.VARIABLE, "").strip(), *keys.in_environment()])


def read_secret(project: Project, name: str) -> str:
    """Read one of `[secrets]`, by its name in any letter case. A file is read each time, so it may be replaced."""
    known = project.config.secrets
    key = name if name in known else next((each for each in known if each.lower() == name.lower()), None)
    if key is None:
        message = f"there is no secret {shortened(name)!r} under [secrets] in {FILE_NAME}{suggestion(name, known)}"
        raise FexError(Code.BAD_CONFIGURATION, message)
    secret = known[key]
    return _from_file(project, key, secret) if isinstance(secret, SecretFile) else secret


def is_secret_variable(name: str) -> bool:
    """Whether an environment variable's name says that it holds a secret."""
    return bool(_SECRET_VARIABLE.search(name))


def password_variables(project: Project) -> tuple[str, ...]:
    """The environment variables from which the configuration takes a secret, part of one, or a URL with one."""
    secrets = _configured(project)
    values = {name: os.environ.get(name, "") for name in variables_in(project.root)} if secrets else {}
    return tuple(
        name
        for name, value in values.items()
        if value and (any(url_passwords(value)) or any(value in secret for secret in secrets))
    )


def texts_in(value: object) -> Iterator[str]:
    """Every text in a structure, at any depth."""

    def walk(item: object) -> Iterator[str]:
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list | tuple):
            for each in item.values() if isinstance(item, dict) else item:
                yield from walk(each)

    return walk(msgspec.to_builtins(value))


def _configured(project: Project) -> list[str]:
    found = []
    for name in project.config.secrets:
        with suppress(FexError):  # only the run that asks for it fails
            found.append(read_secret(project, name))
    found += [secret for site in project.sites.values() for secret in site.secrets()]
    found += [secret for url in project.config.alerts.urls if url for secret in (url, *tokens_in(url))]
    found += filter(None, [project.config.lineage.api_key])
    return found + [password for text in (*texts_in(project.config), *found) for password in url_passwords(text)]


def _from_file(project: Project, name: str, secret: SecretFile) -> str:
    try:
        with open(project.absolute(secret.file), "rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) <= _MOST_BYTES:
            return data.decode("utf-8-sig").rstrip("\r\n")
        cause = f"a secret may have {_MOST_BYTES:,} bytes at most"
    except OSError as error:
        cause = error.strerror or str(error)
    except ValueError:
        cause = "it is not UTF-8 text"
    raise FexError(Code.BAD_CONFIGURATION, f"secrets.{name}: {secret.file} cannot be read: {cause}")

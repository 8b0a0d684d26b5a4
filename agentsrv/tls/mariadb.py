"""TLS for MariaDB and MySQL. PyMySQL drops or misreads several of its own parameters, so it gets only a context."""

import configparser
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pymysql.optionfile import Parser

from agentsrv.tls.client import BadTlsSetting, File, Tls, boolean, file_in

_MEANINGS = {
    "ca_file": "ssl_ca serverSslCert",
    "ca_folder": "ssl_capath",
    "certificate": "ssl_cert",
    "key": "ssl_key",
    "key_password": "ssl_key_password ssl_password",
    "ciphers": "ssl_cipher",
    "verify": "ssl_verify_cert verifyServerCertificate ssl_verify_server_cert",
    "verify_name": "ssl_verify_identity ssl_check_hostname",
    "use": "ssl useSSL",
    "require": "requireSSL",
    "disable": "ssl_disabled",
    "mode": "ssl_mode",
}
"""The spellings of PyMySQL, SQLAlchemy, option files and JDBC. Letter case, `_` and `-` make no difference."""
_MODES = {
    **dict.fromkeys(("disabled", "disable"), "disabled"),
    **dict.fromkeys(("preferred", "prefer"), "preferred"),
    **dict.fromkeys(("required", "require", "verifyidentity", "verifyfull"), "required"),
    "verifyca": "verify_ca",
}
_VERIFY_WORDS = {"required": "true", "optional": "true", "none": "false"}
_ABOUT_TLS = re.compile("ssl|tls|certificate", re.IGNORECASE)
_OPT_OUT = "ssl_verify_cert=false turns the check off"

Query = Mapping[str, str | tuple[str, ...]]


def is_tls_parameter(name: str) -> bool:
    return bool(_ABOUT_TLS.search(name))


def connect_arguments(query: Query, root: Path) -> dict[str, Any]:
    """What PyMySQL gets in place of the URL's TLS parameters. With a context, it refuses a server without TLS."""
    in_url = _Parameters({name: value for name, value in query.items() if is_tls_parameter(name)})
    given = _Parameters(_from_option_file(query, root))
    given.by_meaning |= in_url.by_meaning
    mode = _mode(in_url) or _mode(given)
    if mode == "disabled":
        return {"ssl_disabled": True}
    if mode == "preferred" or not (mode or given.by_meaning.keys() - {"require", "disable"}):
        return {}
    verify, verify_name = given.flag("verify"), given.flag("verify_name")
    if verify is False and verify_name:
        raise BadTlsSetting(f"{given.spelt('verify')} contradicts {given.spelt('verify_name')}")
    tls = Tls(
        ca_file=given.file("ca_file", root),
        ca_folder=given.file("ca_folder", root),
        certificate=given.file("certificate", root),
        key=given.file("key", root),
        key_password=given.text("key_password"),
        ciphers=given.text("ciphers"),
        verify=verify is not False,
        verify_name=mode != "verify_ca" if verify_name is None else verify_name,
    )
    if tls.is_any_public_certificate_enough:
        setting = given.spelt("mode" if verify_name is None else "verify_name")
        raise BadTlsSetting(f"{setting} needs ssl_ca, a private authority's file; {_OPT_OUT}")
    return {"ssl": tls.context()}


def _plain(spelling: str) -> str:
    return re.sub("[_-]", "", spelling.lower())


_MEANING_OF = {_plain(name): meaning for meaning, names in _MEANINGS.items() for name in names.split()}


class _Parameters:
    def __init__(self, query: Query) -> None:
        self.by_meaning: dict[str, tuple[str, str]] = {}
        """Each one's name as it was written, and its value."""
        for name, value in query.items():
            meaning = _MEANING_OF.get(_plain(name))
            if meaning is None:
                raise BadTlsSetting(f"{name} is not supported; ssl_ca names a private authority's file, and {_OPT_OUT}")
            if not isinstance(value, str):
                raise BadTlsSetting(f"{name} is given twice")
            other, others_value = self.by_meaning.setdefault(meaning, (name, value))
            if others_value.lower() != value.lower():
                raise BadTlsSetting(f"{other} and {name} mean the same; give one of them")

    def text(self, meaning: str) -> str:
        return self.by_meaning.get(meaning, ("", ""))[1]

    def spelt(self, meaning: str) -> str:
        return "=".join(self.by_meaning[meaning])

    def flag(self, meaning: str) -> bool | None:
        if meaning not in self.by_meaning:
            return None
        name, value = self.by_meaning[meaning]
        return boolean(name, _VERIFY_WORDS.get(value.lower(), value) if meaning == "verify" else value)

    def file(self, meaning: str, root: Path) -> File | None:
        return file_in(root, *self.by_meaning[meaning]) if meaning in self.by_meaning else None


def _mode(given: _Parameters) -> str:
    """Whether TLS is wanted, if any parameter says so outright."""
    said = {}
    if (use := given.flag("use")) is not None:
        said["use"] = "required" if use else "disabled"
    if given.flag("require"):
        said["require"] = "required"
    if given.flag("disable"):
        said["disable"] = "disabled"
    if "mode" in given.by_meaning:
        if _plain(given.text("mode")) not in _MODES:
            modes = "DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
            raise BadTlsSetting(f"{given.by_meaning['mode'][0]} takes {modes}; {_OPT_OUT}")
        said["mode"] = _MODES[_plain(given.text("mode"))]
    if len({mode in ("disabled", "preferred") for mode in said.values()}) > 1:
        raise BadTlsSetting(f"{' and '.join(map(given.spelt, said))} contradict each other")
    return next(reversed(said.values()), "")


def _from_option_file(query: Query, root: Path) -> dict[str, str]:
    """The TLS options of the file from which PyMySQL takes its defaults, if the URL names one."""
    path, group = query.get("read_default_file"), query.get("read_default_group")
    if not (path or group):
        return {}
    options, group = Parser(), str(group or "client")
    try:
        options.read(os.path.join(root, os.path.expanduser(str(path or "/etc/my.cnf"))))
    except configparser.Error:  # its words quote the line, which may hold a password
        raise BadTlsSetting("read_default_file: it is not an option file that PyMySQL can read") from None
    found = dict(options.items(group)) if options.has_section(group) else {}
    known = [name for name in found if _plain(name) in _MEANING_OF]
    return {name: "true" if found[name] is None else options.get(group, name) for name in known}

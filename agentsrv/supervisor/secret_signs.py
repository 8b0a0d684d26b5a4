"""Tells, before a top run starts, whether any of its values may turn out to be a secret.

It loads no parser, since every command would wait for that. Where the plain signs leave a doubt, the answer is yes.
"""

import os
import re
from functools import lru_cache

from agentsrv.project.run_files import RunFiles
from agentsrv.protocol import Call
from fexlang.errors import FexError

_SECRET_NAME = r"\w{0,60}?(?:PASSW|PASS\b|PWD|PW\b|TOKEN|SECRET|API_?KEY)"
_SIGN = re.compile(
    rf"""CONNECTION_ATTR.{{0,2000}}?[,&@=]           # a declaration that may have a password
    | ://\S{{0,2000}}?(?:[@&=] | ['"]\s*\| | :['"])     # so may a URL, or the start of one
    | \bSECRET\s*\(
    | GETENV\s*\(.{{0,100}}?(?:TOKEN|SECRET|PASSWORD|KEY)
    | &{_SECRET_NAME}
    | FOR\s+EVENT                                    # another run's secret may be among its values
    """,
    re.VERBOSE,
)
_PARAMETER = re.compile(f"&+{_SECRET_NAME}", re.IGNORECASE)
_NAME = r"""['"]?([^\s,;'"]+)"""
_CALLS = re.compile(
    rf"""^[ \t]*+(?:-[ \t]*INCLUDE | EX(?:EC)?(?![ \t]+(?:-LINES|CMASAP|CMWAIT|EDA(?:PUT|DEL|MAIL))\b))[ \t]+{_NAME}
    | \bREQ_NAME\s*=\s*{_NAME}
    | \bSTEP\s+\w+\s+(?:'[^'\n]*'\s+)?(?:RUN|EX)\s+{_NAME}
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_COMMENT = re.compile(r"^[ \t]*+-\*.*", re.MULTILINE)


def may_come_to_hold_secret(files: RunFiles, call: Call) -> bool:
    # Any later run of a named agent may make a password of what this one leaves there.
    if call.agent or call.to_find or any(map(_PARAMETER.match, call.parameters)):
        return True
    try:
        return _reaches_sign(files, call)
    except FexError:
        return True


def _reaches_sign(files: RunFiles, call: Call) -> bool:
    paths = dict.fromkeys([*files.profiles(call.profile), *([call.name] if call.text is None else [])])
    pending = [(path, files.text(path)) for path in paths] + [("", call.text or "")]
    while pending:
        path, text = pending.pop()
        callees = _callees(text)
        if callees is None:
            return True
        for name in callees:
            found = files.finder.find_procedure(name, os.path.dirname(path) or None)
            if found is None:
                return True
            if found not in paths:
                paths[found] = None
                pending.append((found, files.text(found)))
    return False


@lru_cache(maxsize=256)
def _callees(text: str) -> frozenset[str] | None:
    """The procedures that a text calls or includes. None if it has a sign, or works out such a name."""
    code = _COMMENT.sub("", text)
    names = frozenset("".join(groups) for groups in _CALLS.findall(code))
    is_open = any("&" in name or "\0" in name for name in names)
    return None if is_open or _SIGN.search(code.upper()) else names

"""&ECHO: shows lines as they are reached."""

import re

from agentsrv.agent.dialogue.frame import Frame, Step
from fexlang.procedure import Kind, Line
from fexlang.references import REFERENCE
from fexlang.values import plain

_SETS_ECHO = re.compile(r"&ECHO\s*=")
_ONLY_READ = ("IF", "GOTO", "INCLUDE", "TYPE", "WRITE", "UNIX", "SYSTEM")


def echo_level(frame: Frame) -> str:
    settings = frame.agent.state.settings
    level = settings.get("DEFECHO", "OFF")
    if level != "NONE" and (own := frame.switch("&ECHO")) is not None:
        level = own
        if level == "NONE":
            settings["DEFECHO"] = level  # it holds for the agent from now on
    return level


def noting_echo(step: Step, text: str) -> Step:
    def set_echo(frame: Frame, index: int) -> int:
        following = step(frame, index)
        frame.echoing = echo_level(frame) == "ALL"
        return following

    return set_echo if _SETS_ECHO.search(text) else step


def echo_statement(frame: Frame, line: Line) -> None:
    """Log a statement, with the values of the plain variables that it reads."""
    if line.kind not in (Kind.STATEMENT, Kind.LABEL):
        return

    def shown(found: re.Match[str]) -> str:
        is_plain = not found["indexes"] and (found["suffix"] or "EVAL").upper() == "EVAL"
        value = frame.find(found["name"]) if is_plain else None
        return found[0] if value is None else plain(value)

    text = " ".join(line.text.split())
    start = 0 if line.word in _ONLY_READ else len(text)
    if line.word == "SET":
        start = text.find("=") + 1
    label = line.word + " " if line.kind is Kind.LABEL else ""
    frame.agent.log("message", [f"-{label}{text[:start]}{REFERENCE.sub(shown, text[start:])}".rstrip()])

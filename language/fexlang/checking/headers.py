"""The schedule and the mail that DataMigrator keeps in a flow's `-*DM_` comments, which no run acts on."""

import re
from collections.abc import Iterator
from datetime import datetime

from fexlang.checking.findings import Findings
from fexlang.errors import Code, Place

_COMMENT = re.compile(r"-\*(?:DM_(\w+)=|\*(Schedule[\w ]{1,40}):)(.*)")
_EVERY = re.compile(r"Every (\d{1,4}) (Minute|Hour|Day|Week|Month|Year)", re.IGNORECASE)
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_MAILS = {
    "START": ("at the start", "SUBJECT '{name} has started' BODY 'Run &RUN_ID'"),
    "END": ("at the end", "SUBJECT '{name} has ended' BODY 'Return code &&FLOW_RC' AFTER flow ENDED"),
    "FAIL": ("on failure", "SUBJECT '{name} has failed' BODY &ERROR_TEXT ON ERROR"),
}


def note_header(text: str, file: str, findings: Findings) -> None:
    if "-*DM_" not in text:
        return
    values, lines = {}, {}
    for number, line in enumerate(re.split("\r\n?|\n", text), 1):
        if found := _COMMENT.match(line):
            key = (found[1] or found[2]).strip()
            values[key], lines[key] = found[3].strip(), number
    name = re.sub(r"\W", "_", file.rpartition("/")[2].rpartition(".")[0])
    for key, message in _messages(values, name):
        findings.note(message, Place(file, lines[key]), Code.NOT_SUPPORTED)


def _messages(values: dict[str, str], name: str) -> Iterator[tuple[str, str]]:
    beside = f"in a flow with STEP flow RUN {name}, write"
    if values.get("SCHDCODE"):
        what = "this schedule, which is inactive," if values.get("REQ_ACT") == "I" else "this schedule"
        if clause := _schedule(values):
            until = f" (which does not end at {values['SCHDEND']})" if values.get("SCHDEND") else ""
            yield "SCHDCODE", f"{what} is not acted on; {beside}{until}: {clause}"
        else:
            words = " ".join(value for key, value in values.items() if key.startswith("Schedule"))
            advice = f"no exact SCHEDULE is known for it ({words or values['SCHDCODE']}), so write one by hand"
            yield "SCHDCODE", f"{what} is not acted on; {advice}"
    for moment, (when, rest) in _MAILS.items():
        if values.get(f"EMAIL_{moment}") == "Y" and (to := values.get(f"EMAIL_NAME_{moment}")):
            to = to.replace("'", "''").replace("&", "&|").replace(";", ",")
            step = f"STEP mail_{moment.lower()} MAIL TO '{to}' {rest.format(name=name)}"
            yield f"EMAIL_{moment}", f"this mail {when} is not acted on; {beside}: {step}"


def _schedule(values: dict[str, str]) -> str:
    """From the words that the designer writes below its code, whose digits no manual explains."""
    if re.search(r"server\s+start", values.get("Scheduler Type", ""), re.IGNORECASE):
        return "SCHEDULE AT START"
    every = _EVERY.search(values.get("Schedule Interval", ""))
    recurs = values.get("Scheduler Type", "").startswith("Recurring")
    if not (every and recurs) or values.get("SCHDDAILYSTRT") != values.get("SCHDDAILYEND"):
        return ""
    try:
        start = datetime.strptime(values.get("SCHDSTRT", ""), "%Y%m%d%H%M")
    except ValueError:
        return ""
    cron = _cron(int(every[1]), every[2].lower(), start)
    return cron and f"SCHEDULE '{cron}'"


def _cron(count: int, unit: str, start: datetime) -> str:
    """Empty where cron, which starts afresh in each hour, day or year, cannot keep the pace."""
    for small, large, size in (("minute", "hour", 60), ("hour", "day", 24), ("day", "week", 7), ("month", "year", 12)):
        if unit == small and count % size == 0:
            count, unit = count // size, large
    time = f"{start.minute} {start.hour}"
    match unit, count:
        case "minute", _ if count and 60 % count == 0:
            return f"{_steps(start.minute, count, 0, 59)} * * * *"
        case "hour", _ if count and 24 % count == 0:
            return f"{start.minute} {_steps(start.hour, count, 0, 23)} * * *"
        case "day", 1:
            return f"{time} * * *"
        case "week", 1:
            return f"{time} * * {_WEEKDAYS[start.weekday()]}"
        case "month", _ if count and 12 % count == 0 and start.day <= 28:
            return f"{time} {start.day} {_steps(start.month, count, 1, 12)} *"
        case "year", 1:
            return f"{time} {start.day} {start.month} *"
    return ""


def _steps(through: int, step: int, lowest: int, highest: int) -> str:
    offset = (through - lowest) % step
    return "*" if step == 1 else f"{lowest + offset}-{highest}/{step}" if offset else f"*/{step}"

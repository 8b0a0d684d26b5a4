"""Points out the schedule and the mail in DataMigrator's `-*DM_` comments, which no run acts on."""

import re
from collections.abc import Iterator
from datetime import datetime

from fexlang.checking.findings import Findings
from fexlang.errors import Code, Place
from fexlang.plurals import plural
from fexlang.source import lines_of

_COMMENT = re.compile(r"-\*(?:DM_(\w+)=|\*(Schedule[\w ]{1,40}):)(.*)")
_EVERY = re.compile(r"Every 0*([1-9]\d{0,3}) (Minute|Hour|Day|Week|Month|Year)", re.IGNORECASE)
_MOMENT = "%Y%m%d%H%M"
_MAILS = {
    "START": ("at the start", "SUBJECT '{name} has started' BODY 'Run &RUN_ID'"),
    "END": ("at the end", "SUBJECT '{name} has ended' BODY 'Return code &&FLOW_RC' AFTER flow ENDED"),
    "FAIL": ("on failure", "SUBJECT '{name} has failed' BODY &ERROR_TEXT ON ERROR"),
}


def note_header(text: str, file: str, findings: Findings) -> None:
    if "-*DM_" not in text:
        return
    values, lines = {}, {}
    for number, line in enumerate(lines_of(text), 1):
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
            yield "SCHDCODE", f"{what} is not acted on; {beside}: {clause}"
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
    """Spell a SCHEDULE from the designer's words, since no manual that we found explains the code above them."""
    kind = values.get("Scheduler Type", "").lower()
    if "server start" in kind:
        return "SCHEDULE AT START"
    try:
        start = datetime.strptime(values.get("SCHDSTRT", ""), _MOMENT)
        end = datetime.strptime(values["SCHDEND"], _MOMENT) if values.get("SCHDEND") else None
    except ValueError:
        return ""
    if "once" in kind:
        return f"SCHEDULE ONCE '{start:%Y-%m-%d %H:%M}'"
    every = _EVERY.search(values.get("Schedule Interval", ""))
    if not (every and kind.startswith("recurring")) or values.get("SCHDDAILYSTRT") != values.get("SCHDDAILYEND"):
        return ""
    pace, until = _pace(int(every[1]), every[2].upper(), start), f" UNTIL '{end:%Y-%m-%d %H:%M}'" if end else ""
    return pace and f"SCHEDULE {pace} FROM '{start:%Y-%m-%d %H:%M}'{until}"


def _pace(count: int, unit: str, start: datetime) -> str:
    """Spell a SCHEDULE's period. Empty for the months that cron, which starts afresh each year, cannot follow."""
    count, unit = {"WEEK": (count * 7, "DAY"), "YEAR": (count * 12, "MONTH")}.get(unit, (count, unit))
    if unit != "MONTH":
        return f"EVERY {count} {plural(unit, count)}"
    if 12 % count or (start.day > 28 and count < 12):
        return ""
    months = ",".join(str(month) for month in range(1, 13) if (month - start.month) % count == 0)
    return f"'{start.minute} {start.hour} {start.day} {months if count > 1 else '*'} *'"

"""Checks a procedure."""

import re

from msgspec import structs

from fexlang.checking.findings import Findings, Problem, Report
from fexlang.checking.headers import note_header
from fexlang.checking.references import Surroundings, refuse_functions, resolve
from fexlang.checking.walking import Walk
from fexlang.engines import declared_passwords, url_passwords
from fexlang.errors import FexError
from fexlang.limits import refuse_large_text


def check_syntax(text: str, file: str) -> list[Problem]:
    """What is wrong with the text whatever other files hold."""
    return check_procedure(text, file).problems


def check_procedure(
    text: str, file: str, surroundings: Surroundings | None = None, *, included: bool = False
) -> Report:
    """With no surroundings, nothing is looked up. A procedure that is `included` may be a part of a command."""
    try:
        refuse_large_text(text, file)
    except FexError as error:
        return Report.of_error(file, error)
    read_include = surroundings.procedure if surroundings else lambda name, file: None
    findings: Findings = Walk(file, read_include, included=included).through(text.removeprefix("\ufeff"))
    refuse_functions(findings)
    note_header(text, file, findings)
    if surroundings:
        resolve(findings, file, text, surroundings)
    _mask_passwords(findings, text)
    return Report.of(file, findings)


def _mask_passwords(findings: Findings, text: str) -> None:
    """Those that the procedure declares, and any in a URL that a message quotes."""
    declared = {password for line in text.splitlines() for password in declared_passwords(line)}
    for problems in (findings.problems, findings.notes):
        for index, problem in enumerate(problems):
            secrets = sorted(filter(None, {*declared, *url_passwords(problem.message)}), key=len, reverse=True)
            if secrets:
                masked = re.sub("|".join(map(re.escape, secrets)), "****", problem.message, flags=re.IGNORECASE)
                problems[index] = structs.replace(problem, message=masked)

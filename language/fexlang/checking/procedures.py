"""Checks a procedure."""

from fexlang.checking.findings import Findings, Problem, Report
from fexlang.checking.headers import note_header
from fexlang.checking.makers import Surroundings
from fexlang.checking.passwords import without_passwords
from fexlang.checking.references import refuse_functions, resolve
from fexlang.checking.walking import Walk
from fexlang.errors import FexError
from fexlang.limits import refuse_large_text
from fexlang.passwords.tracing import passwords_alone


def check_syntax(text: str, file: str) -> list[Problem]:
    """What is wrong with the text whatever other files hold."""
    return without_passwords(check_procedure(text, file), passwords_alone(file, text)).problems


def check_procedure(
    text: str, file: str, surroundings: Surroundings | None = None, *, included: bool = False
) -> Report:
    """Check a procedure, looking names up only in `surroundings`. An `included` one may be a part of a command.

    The messages may quote a password: see `without_passwords`.
    """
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
    return Report.of(file, findings)

"""Keeps a file's passwords out of its report, and notes each one that is spelt out."""

from msgspec import structs

from fexlang.checking.findings import Problem, Report
from fexlang.errors import Code
from fexlang.passwords.found import Passwords
from fexlang.secrets import Secrets

_ADVICE = "a password is spelt out here; put it under [secrets] in agentsrv.toml, and read it with SECRET('name')"


def without_passwords(report: Report, passwords: Passwords) -> Report:
    if not (report.problems or report.notes):
        return report
    secrets = Secrets(passwords.quotable())

    def masked(problems: list[Problem]) -> list[Problem]:
        return [structs.replace(problem, message=secrets.mask(problem.message)) for problem in problems]

    return structs.replace(report, problems=masked(report.problems), notes=masked(report.notes))


def with_passwords_noted(report: Report, passwords: Passwords) -> Report:
    notes = [
        Problem(report.file, line, column, Code.PASSWORD_SPELT_OUT, _ADVICE) for line, column in passwords.places()
    ]
    return structs.replace(report, notes=sorted([*report.notes, *notes]))

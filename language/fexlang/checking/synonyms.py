"""Checks a Master File or an Access File."""

from fexlang.checking.findings import Findings, Report
from fexlang.errors import FexError
from fexlang.synonyms.reading import parse_synonym


def check_synonym(master: str, file: str) -> Report:
    try:
        parse_synonym(master, "", file)
    except FexError as error:
        return Report.of_error(file, error)
    return Report.of(file, Findings())

"""Numbered errors that know where they happened."""

from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct


class Code(IntEnum):
    """Error numbers: FOCUS's own where it has one, and ours from 90001."""

    WORD_NOT_RECOGNISED = 2
    FIELD_NOT_FOUND = 3
    REQUEST_INCOMPLETE = 9
    FIELD_AMBIGUOUS = 16
    DATA_FILE_NOT_FOUND = 36
    INVALID_DATE = 177
    SYNONYM_NOT_FOUND = 205
    SYNTAX_ERROR = 224
    PROCEDURE_NOT_FOUND = 227
    JOIN_KEY_UNUSABLE = 236
    UNCLOSED_QUOTE = 257
    NAME_NOT_FOUND = 258
    UNBALANCED_PARENTHESES = 262
    FUNCTION_NOT_FOUND = 263
    MALFORMED_IF = 266
    TEXT_REQUIRED = 279
    TEXT_COMPARED_WITH_NUMBER = 280
    NUMBER_REQUIRED = 281
    RESULT_DOES_NOT_FIT = 282
    VARIABLE_HAS_NO_VALUE = 295
    BAD_READ_FORMAT = 299
    LINE_NOT_RECOGNISED = 303
    LABEL_NOT_FOUND = 305
    READ_FAILED = 339
    WRITE_FAILED = 340
    JOIN_FIELD_NOT_FOUND = 370
    RECORD_UNREADABLE = 1130
    DATABASE_ERROR = 1400
    COMMAND_NOT_RECOGNISED = 1517
    DISTINCT_WITH_WRONG_VERB = 1853
    DISTINCT_IN_MATCH = 1854
    ALL_PREFIX_WITH_JOIN_KIND = 32452
    GROUPED_TEST_USES_OTHER_LINES = 32692
    WRONG_ARGUMENT = 36355

    NOT_SUPPORTED = 90001
    LIMIT_EXCEEDED = 90002
    OUTSIDE_TEXT_REFUSED = 90003
    BAD_CONFIGURATION = 90004
    BAD_SETTING = 90005
    BAD_PARAMETER = 90006
    FILE_ERROR = 90007
    SHELL_COMMAND_FAILED = 90008
    RETURN_CODE_SET = 90009
    ARITHMETIC_ERROR = 90010
    BAD_FORMAT = 90011
    BAD_SYNONYM = 90012
    FILE_AMBIGUOUS = 90013
    BAD_REQUEST = 90014
    BAD_FLOW = 90015
    FLOW_FAILED = 90016
    ALREADY_RUNNING = 90017
    TIMED_OUT = 90018
    CANCELLED = 90019
    INTERRUPTED = 90020
    MAIL_FAILED = 90021
    OUT_OF_MEMORY = 90022
    STORE_ERROR = 90023
    LOAD_REFUSED = 90024
    CONNECTION_ERROR = 90025
    NOT_FOUND = 90026
    WRONG_STATE = 90027
    CHOICE_NEEDED = 90028
    SERVER_UNAVAILABLE = 90040
    TOKEN_REFUSED = 90041
    NOT_ALLOWED = 90042
    QUEUE_FULL = 90043
    NOT_STARTED = 90044
    KEY_NEEDED = 90045
    ASSERTION_FAILED = 90050
    EXPECTATION_FAILED = 90051
    REFUSED_IN_TEST = 90052
    PYTHON_FAILED = 90050
    BAD_NAME = 90060
    PASSWORD_SPELT_OUT = 90061
    INTERNAL_ERROR = 90099


class Place(Struct, frozen=True):
    """A position in a file, counted from 1. Zero stands for "not known"."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class FexError(Exception):
    """A fault in what a user wrote or supplied.

    Syntax trees are cached by their text, so code that works on one knows only an `offset` into that text.
    Whoever knows where the text came from turns that into a place, and each caller then adds its own.
    """

    def __init__(
        self,
        code: int,
        message: str,
        *,
        offset: int | None = None,
        place: Place | None = None,
        return_code: int | None = None,
    ) -> None:
        super().__init__(message)
        self.code = int(code)
        self.message = message
        self.offset = offset
        self.places = [place] if place else []
        self.return_code = self.code if return_code is None else return_code

    def __reduce__(self) -> tuple[object, ...]:
        """Make the error picklable: a pool of processes would wait for ever for one that it cannot unpickle."""
        return FexError, (self.code, self.message), self.__dict__

    def at(self, place: Place) -> "FexError":
        """Add the next place, going outwards from the fault to its callers."""
        self.offset = None
        if not self.places or str(self.places[-1]) != str(place):
            self.places.append(place)
        return self

    def __str__(self) -> str:
        return f"(FOC{self.code:03}) {self.message}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message that offers the nearest known name, or nothing if none is near."""
    found = nearest(name, known)
    return f"; did you mean {found}?" if found else ""


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches  # only errors pay for the import

    spellings = {candidate.upper(): candidate for candidate in known if candidate != name}
    close = get_close_matches(name.upper()[:200], spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None

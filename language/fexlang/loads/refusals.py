"""What a request may not have beside SINCE or WHEN ABSENT DELETE, as far as its text shows."""

from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.loads.syntax import Load
from fexlang.requests.syntax import Request

_LEAVES_ROWS_OUT = "a row that it leaves out would never be read again"
_REASONS_OF_SINCE = {
    "sums": "it would see only the changed rows",
    "ACROSS": "it would see only the changed rows",
    "LIST or RANKED": "it would number only the changed rows",
    "TILES": "it would number only the changed rows",
    "LAST": "it would see only the changed rows",
    "a JOIN": "a change in the other file would be missed",
    "a lookup": "a change in the other file would be missed",
    "MORE": "the newest row of one file would hide changes in the other",
    "a record limit": _LEAVES_ROWS_OUT,
    "ERROR LIMIT": _LEAVES_ROWS_OUT,
    "COMMIT EVERY": "the rows after a failure would never be read again",
}


def refusal_of_since(phrase: str, offset: int) -> FexError:
    return FexError(Code.BAD_REQUEST, f"SINCE is refused with {phrase}: {_REASONS_OF_SINCE[phrase]}", offset=offset)


def refuse_unsafe_phrases(request: Request, load: Load) -> None:
    sorts = [sort for verb in request.verbs for sort in verb.by]
    limits = [limit for each in request.selections for limit in (each.record_limit, each.read_limit)]
    is_limited = any(limit is not None for limit in limits) or any(s.is_limited for s in (*sorts, *request.across))
    if load.since:
        uses = {
            "sums": any(verb.word in ("SUM", "COUNT") for verb in request.verbs),
            "ACROSS": request.across,
            "LIST or RANKED": request.verbs[-1].word == "LIST" or any(sort.rank_title is not None for sort in sorts),
            "TILES": any(sort.tiles for sort in sorts),
            "LAST": any(isinstance(node, nodes.Last) for node in nodes.walk(request)),
            "MORE": request.selections[1:],
            "a record limit": is_limited,
            "ERROR LIMIT": request.error_limit,
            "COMMIT EVERY": load.commit_every,
        }
        for phrase in (phrase for phrase, is_used in uses.items() if is_used):
            raise refusal_of_since(phrase, load.since.offset)
    tests = [*(test for each in request.selections for test in each.tests), *request.line_tests]
    if load.delete_absent and (tests or is_limited):
        phrase = "WHERE or IF" if tests else "a record limit"
        message = f"WHEN ABSENT DELETE is refused with {phrase}: it would delete the rows that are left out"
        raise FexError(Code.BAD_REQUEST, message, offset=(tests[0] if tests else load).offset)

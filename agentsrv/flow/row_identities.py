"""Tells which of today's rows are those of an earlier try, wherever they now stand in the list."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import count

Key = tuple[str, ...]
"""The values by which a row is known."""

_MOST_SHARING = 50
"""A value that more rows have says too little about any one of them."""


def identities_of(rows: Sequence[Key], earlier: Mapping[int, Key], *, may_change: bool) -> list[int]:
    """Give each row the identity that it had, or one that was never used. Equal rows are paired in their order.

    If rows `may_change`, an unknown one may be an earlier row that is now lacking: the one most like it, or else the
    one in its place. With that identity, an append that differs stops the run, where a new one would be made twice.
    """
    by_key: defaultdict[Key, deque[int]] = defaultdict(deque)
    for identity in sorted(earlier):
        by_key[earlier[identity]].append(identity)
    found = {number: by_key[key].popleft() for number, key in enumerate(rows, 1) if by_key.get(key)}
    if may_change:
        lacking = earlier.keys() - found.values()
        unknown = {number: key for number, key in enumerate(rows, 1) if number not in found}
        for number, identity in [*_alike(unknown, earlier, lacking), *((number, number) for number in unknown)]:
            if number not in found and identity in lacking:
                found[number] = identity
                lacking.remove(identity)
    unused = count(max(earlier, default=0) + 1)
    return [found.get(number) or next(unused) for number in range(1, len(rows) + 1)]


def _alike(unknown: Mapping[int, Key], earlier: Mapping[int, Key], lacking: set[int]) -> list[tuple[int, int]]:
    """Pairs of a row's number and a lacking identity that share values. Those that share the rarest come first."""
    if not (unknown and lacking):
        return []
    holders: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    for identity, key in earlier.items():
        for field in enumerate(key):
            holders[field].append(identity)
    most = min(_MOST_SHARING, max(len(earlier) - 1, 1))  # what all rows have tells none apart
    likeness: defaultdict[tuple[int, int], float] = defaultdict(float)
    for number, key in unknown.items():
        for field in enumerate(key):
            if len(sharing := holders.get(field, ())) <= most:
                for identity in lacking.intersection(sharing):
                    likeness[number, identity] += 1 / len(sharing)
    return sorted(likeness, key=lambda pair: (-likeness[pair], pair[0] != pair[1], pair))

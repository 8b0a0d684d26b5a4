"""A long joined value shares its parts' pieces, and must still behave as any other marked value."""

import random

import msgspec
import pytest

from fexlang.values import Marked, Piece, Value, concatenate, outside, piece_count, plain, without_trailing_blanks


def joined_one_by_one(seed, count):
    """A value that grew at either end, and the pieces that it should have."""
    chance = random.Random(seed)
    value, pieces = outside("0", "&V"), [Piece("0", "&V")]
    for number in range(count):
        piece = chance.choice([Piece(","), Piece(f"{number} ", "&V"), Piece(str(number), "&W"), Piece("", "&V")])
        part = Marked((piece,)) if piece.origin else piece.text
        at_end = chance.random() < 0.7
        value = concatenate([value, part] if at_end else [part, value])
        pieces.insert(len(pieces) if at_end else 0, piece)
    return value, Marked(tuple(pieces))


@pytest.mark.parametrize(("seed", "count"), [(1, 5), (2, 64), (3, 65), (4, 300), (5, 20_000)])
def test_a_joined_value_is_the_value_of_its_pieces(seed, count):
    value, expected = joined_one_by_one(seed, count)
    assert (plain(value), piece_count(value)) == (plain(expected), count + 1)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=Value) == expected
    assert (value, hash(value), repr(value)) == (expected, hash(expected), repr(expected))
    assert without_trailing_blanks(value) == without_trailing_blanks(expected)


def test_a_long_value_is_stored_as_a_short_one_is():
    value, expected = joined_one_by_one(6, 100)
    assert msgspec.to_builtins(value) == {"pieces": msgspec.to_builtins(expected.pieces)}


def test_a_negative_number_is_marked_after_a_long_value_that_ends_in_a_minus():
    value = concatenate([concatenate([joined_one_by_one(7, 100)[0], "-"]), "-1"])
    assert value.pieces[-1] == Piece("-1", "a negative number")

"""Functions that spell, sound out and wrap words."""

from fexlang.signatures.model import LENGTH, OUTPUT, SIZED_TEXT, Signature, length, number, text

_PLAIN = (LENGTH, SIZED_TEXT, OUTPUT)

SIGNATURES = (
    Signature(
        "LCWORD2",
        _PLAIN,
        "Small letters, with a capital at the start and after each blank or double quote.",
        "LCWORD2(10, 'D''ARCY BAY', 'A10')",
        "D'arcy Bay",
    ),
    Signature(
        "LCWORD3",
        _PLAIN,
        "As LCWORD2, but a single quote also starts a word, unless only one letter follows it.",
        "LCWORD3(12, 'D''ARCY''S BAY', 'A12')",
        "D'Arcy's Bay",
    ),
    Signature(
        "PARAG",
        (LENGTH, SIZED_TEXT, text("delimiter"), length("width"), OUTPUT),
        "The text with `delimiter` in place of each blank where a line of `width` characters would end. "
        "A longer word stays whole. The width may be 1,000 at most.",
        "PARAG(17, 'low tide at seven', '/', 8, 'A17')",
        "low tide/at seven",
    ),
    Signature(
        "SOUNDEX",
        _PLAIN,
        "The American Soundex code of the letters A to Z; blank if there are none.",
        "SOUNDEX(7, 'Harbour', 'A4')",
        "H616",
    ),
    Signature(
        "SPELLNM",
        (LENGTH, number("amount"), OUTPUT),
        "An amount in English words, as dollars and cents. It must be from 0 to below a trillion.",
        "SPELLNM(35, 42.05, 'A32')",
        "FORTY-TWO DOLLARS AND FIVE CENTS",
    ),
)

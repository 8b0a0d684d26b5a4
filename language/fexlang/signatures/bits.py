"""Functions of the bytes of text, in UTF-8."""

from fexlang.signatures.model import LENGTH, OUTPUT, Signature, text, whole

SIGNATURES = (
    Signature(
        "BITSON",
        (whole("bit"), text(), OUTPUT),
        "1 if a bit is set, else 0. Bit 1 is the highest of the first byte.",
        "BITSON(2, 'a', 'I1')",
        "1",
        numeric=True,
    ),
    Signature(
        "BITVAL",
        (text(), whole("bit"), whole("count"), OUTPUT),
        "The number that 1 to 63 bits make, from `bit` on; 0 if they are not all there.",
        "BITVAL('a', 1, 4, 'I2')",
        "6",
        numeric=True,
    ),
    Signature("HEXTYPE", (text(),), "The bytes in hexadecimal. A number is refused.", "HEXTYPE('az')", "617A"),
    Signature(
        "UFMT",
        (text(sized_by="length"), LENGTH, OUTPUT),
        "As HEXTYPE, with a length.",
        "UFMT('az', 3, 'A6')",
        "617A20",
    ),
)

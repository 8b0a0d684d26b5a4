"""Bytes, which a field holds as text: Base64, or hexadecimal after `\\x`."""

_HEXADECIMAL = r"\\x(?:[0-9a-fA-F]{2})*"


def bytes_in(text: str) -> str:
    """SQL for the BLOB that the text spells, or NULL."""
    is_hexadecimal = f"regexp_full_match({text}, '{_HEXADECIMAL}')"
    return f"try(CASE WHEN {is_hexadecimal} THEN unhex({text}[3:]) ELSE from_base64({text}) END)"

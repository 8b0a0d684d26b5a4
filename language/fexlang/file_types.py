"""The names that FOCUS gives to types of file, in WHENCE, the APP commands and EDAPUT."""

_ENDINGS = {
    **{"FOCEXEC": "fex", "MASTER": "mas", "ACCESS": "acx", "FOCTEMP": "ftm", "DATA": "dat", "FOCUS": "foc"},
    **{"FOCSTYLE": "sty", "ERRORS": "err", "HTML": "htm", "EDAPROF": "prf", "PROFILE": "prf", "EXCEL": "xls"},
}


def ending_of(type: str) -> str:
    """`.mas` for MASTER. Any other word is itself an ending."""
    return "." + _ENDINGS.get(type.upper(), type.lower().removeprefix("."))

"""Every built-in function, by name. Knowing one needs no database: the data layer runs them."""

from fexlang.errors import Code, FexError, suggestion
from fexlang.signatures import (
    bits,
    conversions,
    dates,
    environment,
    fixed_text,
    numbers,
    other_lines,
    regular_expressions,
    text,
    times,
    trigonometry,
    words,
)
from fexlang.signatures.model import Signature

FAMILIES = {
    "text": text.SIGNATURES,
    "fixed_text": fixed_text.SIGNATURES,
    "words": words.SIGNATURES,
    "bits": bits.SIGNATURES,
    "regular_expressions": regular_expressions.SIGNATURES,
    "numbers": numbers.SIGNATURES,
    "trigonometry": trigonometry.SIGNATURES,
    "conversions": conversions.SIGNATURES,
    "dates": dates.SIGNATURES,
    "times": times.SIGNATURES,
    "other_lines": other_lines.SIGNATURES,
    "environment": environment.SIGNATURES,
}
SIGNATURES = {signature.name: signature for family in FAMILIES.values() for signature in family}
FAMILY_OF = {signature.name: name for name, family in FAMILIES.items() for signature in family}

REFUSED_KINDS = {
    "forecasts or machine learning": """
        FORECAST FORECAST_DOUBLEXP FORECAST_EXPAVE FORECAST_LINEAR FORECAST_MOVAVE FORECAST_SEASONAL IMPUTE
        KMEANS_CLUSTER MULTIREGRESS OUTLIER REGRESS""",
    "financial modelling": "FMLCAP FMLFOR FMLINFO FMLLIST MIRR XIRR",
    "functions that run scripts or a database's own SQL": "DB_EXPR PYTHON RSERVE SPAWN",
    "maps": """
        GIS_DISTANCE GIS_DRIVE_ROUTE GIS_GEOCODE_ADDR GIS_GEOCODE_ADDR_CITY GIS_GEOCODE_ADDR_POSTAL GIS_GEOMETRY
        GIS_IN_POLYGON GIS_LINE GIS_POINT GIS_SERV_AREA_XY GIS_SERVICE_AREA""",
    "page layout": "BAR",
    "functions of a number's bytes": "CHECKMD5 CHKPCK ITONUM ITOPACK ITOZ PCKOUT TSTOPACK XTPACK",
    "double-byte code pages": "DCTRAN DEDIT JPTRANS KKFCUT SFTDEL SFTINS",
    "look-ups of MODIFY, for which it has DB_LOOKUP and DB_INFILE": "FIND LOOKUP",
    "functions of the vendor's server and its hosts": """
        CHECKPRIVS CNCTUSR CVTSTIME ENCRYPT FINDMEM FPUTENV GETCOOKI GETHEADR GETPDS GETSTIME GRPLIST JOBNAME MVSDYNAM
        PUTCOOKI PUTENV SYSVAR TEMPPATH WRTSTIME""",
    "functions whose exact results in FOCUS are not known": """
        ATAN2 CHECKSUM COMPACTFORMAT DIFFERENCE EDIT2 LAST_NONBLANK PHONETIC PRDNOR PRDUNI XMLDECOD XMLENCOD""",
}
"""FOCUS's functions that we know and do not run, by their kind."""
REFUSED = {name: kind for kind, names in REFUSED_KINDS.items() for name in names.split()}


def find_signature(name: str) -> Signature | None:
    return SIGNATURES.get(name.upper())


def refused_function(name: str, offset: int = 0) -> FexError:
    message = f"the function {name} is not supported: agentsrv leaves out {REFUSED[name.upper()]}"
    return FexError(Code.NOT_SUPPORTED, message, offset=offset)


def require_signature(name: str, offset: int = 0) -> Signature:
    if signature := find_signature(name):
        return signature
    if name.upper() in REFUSED:
        raise refused_function(name, offset)
    message = f"there is no function {name}{suggestion(name, SIGNATURES)}"
    raise FexError(Code.FUNCTION_NOT_FOUND, message, offset=offset)

"""Every built-in function, by name. Knowing one needs no database: the data layer runs them."""

from fexlang.errors import Code, FexError, suggestion
from fexlang.signatures import conversions, dates, environment, fixed_text, numbers, text, times
from fexlang.signatures.model import Signature

FAMILIES = {
    "text": text.SIGNATURES,
    "fixed_text": fixed_text.SIGNATURES,
    "numbers": numbers.SIGNATURES,
    "conversions": conversions.SIGNATURES,
    "dates": dates.SIGNATURES,
    "times": times.SIGNATURES,
    "environment": environment.SIGNATURES,
}
SIGNATURES = {signature.name: signature for family in FAMILIES.values() for signature in family}
FAMILY_OF = {signature.name: name for name, family in FAMILIES.items() for signature in family}

REFUSED = (
    "CORRELATION",
    "FORECAST_DOUBLEXP",
    "FORECAST_EXPAVE",
    "FORECAST_LINEAR",
    "FORECAST_MOVAVE",
    "FORECAST_SEASONAL",
    "KMEANS_CLUSTER",
    "MULTIREGRESS",
    "OUTLIER",
    "PARTITION_AGGR",
    "PARTITION_REF",
    "PYTHON",
    "RSERVE",
    "STDDEV",
)
"""FOCUS's statistical functions, and those that run scripts."""


def find_signature(name: str) -> Signature | None:
    return SIGNATURES.get(name.upper())


def refused_function(name: str, offset: int = 0) -> FexError:
    message = f"the function {name} is not supported: agentsrv has no statistical or scripting functions"
    return FexError(Code.NOT_SUPPORTED, message, offset=offset)


def require_signature(name: str, offset: int = 0) -> Signature:
    if signature := find_signature(name):
        return signature
    if name.upper() in REFUSED:
        raise refused_function(name, offset)
    message = f"there is no function {name}{suggestion(name, SIGNATURES)}"
    raise FexError(Code.FUNCTION_NOT_FOUND, message, offset=offset)

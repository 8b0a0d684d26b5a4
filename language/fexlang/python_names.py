"""The `module:function` that a PYTHON step names."""

from fexlang.errors import Code, FexError
from fexlang.secrets import shortened


def split_function_name(text: str, offset: int | None = None) -> tuple[str, str]:
    """Split `package.module:function` into the module's name and the function's."""
    module, _, function = text.strip().partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in (*module.split("."), function)):
        message = (
            f"{shortened(text)!r} does not name a Python function; for score() in scoring.py, write 'scoring:score'"
        )
        raise FexError(Code.BAD_FLOW, message, offset=offset)
    return module, function

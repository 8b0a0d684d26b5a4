"""The `agentsrv` command. Each group of commands is a module, imported only when one of them is used."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 120_000
"""More than the imports make, none of which is garbage."""


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from agentsrv_client.cli.root import agentsrv

    try:
        agentsrv(prog_name="agentsrv")
    finally:
        gc.freeze()  # Python would spend a fifth of a short command on taking its modules apart

"""Whether the trials run in their long form, as under `make soak`."""

import os

SOAK = bool(os.environ.get("SOAK"))

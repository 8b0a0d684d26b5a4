"""What a test does without a service that it needs."""

import os

import pytest


def unavailable(what):
    """A machine may lack one, but CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)

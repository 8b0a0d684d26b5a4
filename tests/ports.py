"""The servers that tests start or need, and their ports."""

import os
import socket

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def unavailable(what):
    """A machine may lack a service, but CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)

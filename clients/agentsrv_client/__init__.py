"""The Python client and the command line."""

from agentsrv_client.client import Client

__all__ = ["Client"]

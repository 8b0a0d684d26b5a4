"""The `agentsrv` command. Each group of commands is a module, imported only when one of them is used."""


def main() -> None:
    from agentsrv_client.cli.root import agentsrv

    agentsrv(prog_name="agentsrv")

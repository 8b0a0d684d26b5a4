"""Names a database's tables as OpenLineage's conventions do, so that other tools' events meet ours."""

from sqlalchemy import URL

_SERVERS = {
    "postgresql": ("postgres", 5432),
    "mariadb": ("mysql", 3306),
    "mysql": ("mysql", 3306),
    "mssql": ("mssql", 1433),
    "oracle": ("oracle", 1521),
    "firebird": ("firebird", 3050),
}
"""By back end: the scheme of its namespace, and its usual port."""


def server_namespace(url: URL) -> str:
    backend = url.get_backend_name()
    scheme, port = _SERVERS.get(backend, (backend, None))
    port = url.port or port
    host = url.host or "localhost"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}" + (f":{port}" if port else "")

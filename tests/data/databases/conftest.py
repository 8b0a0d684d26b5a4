from tests.data.databases.stock import stock  # noqa: F401

"""Reads the URL of a database without losing a request for TLS."""

import re

from sqlalchemy import URL, make_url

from fexlang.engines import with_escaped_password


def parse_url(text: str) -> URL:
    # To JDBC a bare `ssl` means `ssl=true`, but SQLAlchemy drops a parameter that has no value.
    return make_url(re.sub(r"([?&]ssl)=?(?=&|$)", r"\1=true", with_escaped_password(text), flags=re.IGNORECASE))

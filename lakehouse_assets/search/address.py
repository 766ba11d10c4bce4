"""Where a search server is, and the login that is sent to it alone."""

import os
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from lakehouse_assets.errors import InvalidInput

AUTH_VARIABLE = "LAKEHOUSE_SEARCH_AUTH"


class Address(NamedTuple):
    url: str
    """Without credentials, and so fit to be shown and kept."""
    login: tuple[bytes, bytes] | None

    def __repr__(self) -> str:
        return self.url

    @classmethod
    def parse(cls, url: str, source: str) -> "Address":
        try:
            parts = urlsplit(url)
            # An unescaped password can spill into any other part of the URL.
            is_valid = parts.port != 0 and parts.hostname and not (parts.query or parts.fragment or "@" in parts.path)
        except ValueError:
            is_valid = False
        if not is_valid or parts.scheme not in ("http", "https"):
            raise InvalidInput(
                f"{source} is not the URL of a search server: write http(s)://[USER:PASSWORD@]HOST[:PORT], "
                "with any / ? # in the password percent-encoded."
            )
        login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
        host = parts.netloc.rpartition("@")[2].lower()
        return cls(f"{parts.scheme}://{host}{parts.path.rstrip('/')}", login if any(login) else None)

    def with_login(self) -> "Address":
        """The variable names its server, so that a config.yml from elsewhere can't draw the password to another."""
        given = [self, *(Address.parse(url, AUTH_VARIABLE) for url in os.environ.get(AUTH_VARIABLE, "").split())]
        return next((address for address in given if address.url == self.url and address.login), self)

"""Requests to OpenSearch or Elasticsearch that outlast a busy or restarting server."""

import os
import random
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

import orjson
import requests

from lakehouse_assets.errors import InvalidInput, LakeError, StorageError
from lakehouse_assets.progress import log

AUTH_VARIABLE = "LAKEHOUSE_SEARCH_AUTH"
TRANSIENT = {408, 429, 502, 503, 504}
_TIMEOUTS = (10, 180)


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


class Backoff:
    """Waits that grow, until the patience runs out."""

    def __init__(self, url: str, share: float = 1) -> None:
        self._url, self._delay = url, 0.05
        try:
            self._seconds = float(os.environ.get("LAKEHOUSE_SEARCH_PATIENCE", "300")) * share
        except ValueError:
            raise InvalidInput("LAKEHOUSE_SEARCH_PATIENCE is not a number: give it in seconds.") from None
        self._deadline: float | None = None

    def wait(self, cause: str, at_least: float = 0) -> None:
        self._deadline = self._deadline or time.monotonic() + self._seconds
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise StorageError(f"The search server {self._url} {cause}: check it, and run this again.") from None
        if 0.5 < self._delay < 1:
            log.warning("The search server %s %s. Trying for %.0f s more.", self._url, cause, left)
        time.sleep(min(max(self._delay * random.uniform(0.5, 1), at_least), left))
        self._delay = min(self._delay * 2, 5)


def reason(error: Any) -> str:
    if isinstance(error, dict):
        error = f"{error.get('type')}: {error.get('reason')}"
    return " ".join(str(error).split())[:300]


class Reply(NamedTuple):
    status: int
    body: dict[str, Any]


class Client:
    def __init__(self, address: Address) -> None:
        self.url, self._has_answered = address.url, False
        self._session = requests.Session()
        self._session.auth = address.with_login().login  # type: ignore[assignment]

    def close(self) -> None:
        self._session.close()

    def call(
        self,
        method: str,
        path: str,
        body: dict[str, Any] | bytes | None = None,
        *,
        allowed: Collection[int] = (),
        is_ready: Callable[[dict[str, Any]], bool] = lambda _: True,
    ) -> Reply:
        """Send a request that does no harm if it arrives twice."""
        headers = {"Content-Type": "application/x-ndjson" if isinstance(body, bytes) else "application/json"}
        data = orjson.dumps(body) if isinstance(body, dict) else body
        # A server that never answered is more often a wrong address than a restart.
        backoff = Backoff(self.url, 1 if self._has_answered else 0.05)
        while True:
            try:
                response = self._session.request(
                    method, f"{self.url}/{path}", data=data, headers=headers, timeout=_TIMEOUTS, allow_redirects=False
                )
            except requests.exceptions.SSLError:
                raise LakeError(
                    f"No trusted TLS connection to {self.url} could be made: check that it speaks https, "
                    "and name its certificate authority in REQUESTS_CA_BUNDLE."
                ) from None
            except requests.RequestException:
                backoff.wait("can't be reached")
                continue
            if not self._has_answered:
                self._has_answered, backoff = True, Backoff(self.url)
            if response.status_code in TRANSIENT:
                asked = response.headers.get("Retry-After", "")
                backoff.wait(f"keeps answering {response.status_code}", int(asked) if asked.isdecimal() else 0)
                continue
            reply = self._read(response, allowed)
            if is_ready(reply.body):
                return reply
            backoff.wait("has shards that are not ready")

    def _read(self, response: requests.Response, allowed: Collection[int]) -> Reply:
        status = response.status_code
        try:
            body = orjson.loads(response.content)
        except ValueError:
            body = None
        if status in allowed or (status < 300 and isinstance(body, dict)):
            return Reply(status, body if isinstance(body, dict) else {})
        if status == 401:
            raise LakeError(f"{self.url} refused the login: put USER:PASSWORD@ in the URL, or that in {AUTH_VARIABLE}.")
        if not isinstance(body, dict):
            raise LakeError(
                f"{self.url} answered {status}, and not as OpenSearch or Elasticsearch would: check the URL."
            )
        raise LakeError(f"{self.url} answered {status} ({reason(body.get('error'))}): mend that and run this again.")

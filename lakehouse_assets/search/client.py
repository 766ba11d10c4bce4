"""A connection to OpenSearch or Elasticsearch that outlasts a busy or restarting server."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import opensearchpy
from requests.adapters import HTTPAdapter, Retry

from lakehouse_assets.errors import InvalidInput, LakeError, StorageError
from lakehouse_assets.search.address import AUTH_VARIABLE, Address

TRANSIENT = {408, 429, 502, 503, 504}
_FIRST_WAIT, _LONGEST_WAIT = 0.05, 5


def _waits(share: float = 1) -> list[float]:
    """They grow, until the patience runs out."""
    try:
        seconds = float(os.environ.get("LAKEHOUSE_SEARCH_PATIENCE", "300")) * share
    except ValueError:
        raise InvalidInput("LAKEHOUSE_SEARCH_PATIENCE is not a number: give it in seconds.") from None
    waits: list[float] = []
    while sum(waits) < min(seconds, 3600):
        waits.append(min(_FIRST_WAIT * 2 ** len(waits), _LONGEST_WAIT))
    return waits


def reason(error: Any) -> str:
    if isinstance(error, dict):
        error = f"{error.get('type')}: {error.get('reason')}"
    return " ".join(str(error).split())[:300]


class Client(opensearchpy.OpenSearch):
    """Every request that is sent through this must do no harm if it arrives twice."""

    def __init__(self, address: Address) -> None:
        connection, login = opensearchpy.RequestsHttpConnection, address.with_login().login
        port = 443 if address.url.startswith("https") else 80
        super().__init__(
            address.url, connection_class=connection, http_auth=login, port=port, timeout=(10, 180), max_retries=0
        )
        self.url = address.url

    def keep_trying(self, share: float) -> None:
        retry = Retry(
            len(_waits(share)), other=0, allowed_methods=None, status_forcelist=TRANSIENT, raise_on_status=False
        )
        session = self.transport.get_connection().session
        session.max_redirects = 0
        session.mount(
            self.url, HTTPAdapter(max_retries=retry.new(backoff_factor=_FIRST_WAIT, backoff_max=_LONGEST_WAIT))
        )

    def attempts(self, cause: str) -> Iterator[None]:
        """For what the server answers with status 200, but has not done."""
        for wait in [0, *_waits()]:
            time.sleep(wait)
            yield
        raise StorageError(f"The search server {self.url} {cause}: check it, and run this again.")


@contextmanager
def connected(address: Address) -> Iterator[Client]:
    client, url = Client(address), address.url
    try:
        # A server that never answered is more often a wrong address than a restart.
        client.keep_trying(0.05)
        client.info(ignore=[403, 404, *TRANSIENT])
        client.keep_trying(1)
        yield client
    except opensearchpy.SSLError:
        remedy = "check that it speaks https, and name its certificate authority in REQUESTS_CA_BUNDLE"
        raise LakeError(f"No trusted TLS connection to {url} could be made: {remedy}.") from None
    except opensearchpy.ConnectionError:
        raise StorageError(f"The search server {url} can't be reached: check it, and run this again.") from None
    except opensearchpy.AuthenticationException:
        raise LakeError(
            f"{url} refused the login: put USER:PASSWORD@ in the URL, or that in {AUTH_VARIABLE}."
        ) from None
    except opensearchpy.TransportError as error:
        cause = reason(error.info.get("error") if isinstance(error.info, dict) else "no reason given")
        raise LakeError(f"{url} answered {error.status_code} ({cause}): mend that and run this again.") from None
    except opensearchpy.SerializationError:
        raise LakeError(f"{url} did not answer as OpenSearch or Elasticsearch would: check the URL.") from None
    finally:
        client.close()

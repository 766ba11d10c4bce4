"""Downloading a source. No message quotes the library's, since those have the URL with its secrets."""

import gzip
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from lakehouse_assets import limits, progress
from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake.logins import without_logins
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources.refresh.declared import Source
from lakehouse_assets.sources.refresh.secrets import expanded

_PASSING = (408, 429, 500, 502, 503, 504)
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_LOGGERS = ("urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry", "urllib3.poolmanager")
_CAUSES: dict[type[BaseException], str] = {
    urllib3.exceptions.NameResolutionError: "its host is not known",
    urllib3.exceptions.NewConnectionError: "no connection could be made",
    urllib3.exceptions.TimeoutError: "it did not answer in time",
    urllib3.exceptions.SSLError: "TLS failed, as with a certificate that is not trusted",
    urllib3.exceptions.ProtocolError: "the connection broke off",
    requests.TooManyRedirects: "it redirects in a circle",
    requests.exceptions.InvalidHeader: "a header is not valid",
    ValueError: "the URL is not valid",
}


class _Refusal(Exception):
    pass


class _Retry(urllib3.Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """The other sources are waiting too."""
        if (seconds := super().parse_retry_after(retry_after)) > limits.RETRY_AFTER_SECONDS:
            raise _Refusal(f"the server asks to come back in more than {limits.RETRY_AFTER_SECONDS // 60} minutes")
        return seconds


class _Session(requests.Session):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self._own = list(source.headers)
        self.headers.update(
            {"User-Agent": f"lakehouse-assets/{version('lakehouse-assets')}", "Accept-Encoding": "gzip"}
        )
        self.headers.update({name: expanded(value) for name, value in source.headers.items()})
        retry = _Retry(source.retries, backoff_factor=0.5, status_forcelist=_PASSING, raise_on_status=False)
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(max_retries=retry))

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """requests keeps only `Authorization` from another host, but a key may be in any header."""
        if self.should_strip_auth(response.request.url, prepared_request.url):  # type: ignore[no-untyped-call]
            for name in self._own:
                if name.lower() not in ("user-agent", "accept", "accept-language"):
                    prepared_request.headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]


@contextmanager
def _unlogged() -> Iterator[None]:
    def never(_: logging.LogRecord) -> bool:
        return False

    loggers = list(map(logging.getLogger, _LOGGERS))
    for logger in loggers:
        logger.addFilter(never)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(never)


def _cause(error: BaseException) -> str:
    inner = error.args[0] if error.args and isinstance(error.args[0], Exception) else error
    inner = inner.reason or inner if isinstance(inner, urllib3.exceptions.MaxRetryError) else inner
    return next((cause for kind, cause in _CAUSES.items() if isinstance(inner, kind)), type(inner).__name__)


def _save(response: requests.Response, path: Path, name: str) -> None:
    # urllib3 would not notice that a gzip stream ends early.
    is_gzip = response.headers.get("Content-Encoding", "").lower() == "gzip"
    response.raw.decode_content = not is_gzip
    body, size = gzip.GzipFile(fileobj=response.raw) if is_gzip else response.raw, 0
    with path.open("wb") as file, progress.bar(f"Fetching {name}", unit="B") as bar:
        try:
            while block := body.read(limits.MB):
                bar.update(file.write(block))
                if (size := size + len(block)) > limits.DOWNLOAD_BYTES:
                    raise _Refusal(f"it is above the limit of {limits.DOWNLOAD_BYTES // limits.MB:,} MB")
        except (urllib3.exceptions.HTTPError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            how = "stalled" if isinstance(error, urllib3.exceptions.TimeoutError) else "was cut short"
            raise _Refusal(f"the download {how} after {response.raw.tell():,} bytes") from None


def download(source: Source, path: Path, name: str, known: dict[str, str]) -> dict[str, str] | None:
    """Gives what the next request is to ask with, or None if the server says that `known` still holds."""
    url = expanded(str(source.url))
    # Too short a hash to tell anything of a secret in the URL, and long enough to tell that the URL has changed.
    address = fingerprint(without_logins(url))[:6]
    known = known if known.get("address") == address else {}
    conditions = {asked: known[given] for given, asked in _CONDITIONS.items() if given in known}
    try:
        if not url.lower().startswith(("http://", "https://")):
            raise _Refusal("a `url` starts with http:// or https://, and a file is named by `path`")
        with _unlogged(), _Session(source) as session:
            response = session.get(url, headers=conditions, stream=True, timeout=source.timeout)
            if response.status_code == HTTPStatus.NOT_MODIFIED and conditions:
                return None
            if response.status_code != HTTPStatus.OK:
                phrase = next((f" ({it.phrase})" for it in HTTPStatus if it == response.status_code), "")
                raise _Refusal(f"the server answered with status {response.status_code}{phrase}")
            _save(response, path, name)
    except (_Refusal, requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
        cause = str(error) if isinstance(error, _Refusal) else _cause(error)
        raise LakeError(f"{without_logins(str(source.url))} could not be fetched: {cause}.") from None
    found = {given: response.headers[given] for given in _CONDITIONS if given in response.headers}
    # A file that was changed in the second of the request may change again within it.
    if found.get("Last-Modified") == response.headers.get("Date"):
        found.pop("Last-Modified", None)
    return found | {"address": address}

"""Storage in an S3 bucket, configured by the standard AWS variables."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import quote
from uuid import uuid4

import botocore.session
import s3fs
from botocore.exceptions import BotoCoreError, ClientError

from lakehouse_assets.errors import InvalidInput, StorageError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Download, Entry, Storage
from lakehouse_assets.parallel import batched

_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN")


def redact(message: str) -> str:
    for secret in filter(None, map(os.environ.get, _SECRETS)):
        message = message.replace(secret, "***")
    return re.sub(r"(?<=://)[^/@\s]+@", "***@", message)


def _code(error: BaseException) -> str:
    cause = error if isinstance(error, ClientError) else error.__cause__
    return str(cause.response["Error"].get("Code")) if isinstance(cause, ClientError) else ""


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def _headers(download: Download | None) -> dict[str, str]:
    if download is None:
        return {}
    is_plain = re.fullmatch(r"[\w.+-]+/[\w.+-]+", download.mime_type, re.ASCII)
    return {
        "ContentType": download.mime_type if is_plain else "application/octet-stream",
        "ContentDisposition": f"attachment; filename*=UTF-8''{quote(download.name, safe='', errors='replace')}",
    }


@cache
def _session(*_environment: str | None) -> Any:
    return botocore.session.get_session()


class S3Storage(Storage):
    is_remote = True

    def __init__(self, uri: str, probed: set[str] | None = None) -> None:
        self.uri = uri.rstrip("/")
        self._bucket, _, prefix = self.uri.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", self._bucket):
            raise InvalidInput("Write the lake as s3://BUCKET/FOLDER, and give credentials in the AWS variables.")
        self._prefix = f"{prefix}/" if prefix else ""
        self._probed = set() if probed is None else probed
        self._fs = s3fs.S3FileSystem(
            endpoint_url=_endpoint(), use_listings_cache=False, config_kwargs={"max_pool_connections": 32}
        )

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except (OSError, BotoCoreError, ClientError) as error:
            if isinstance(error, FileNotFoundError) and _code(error) != "NoSuchBucket":
                raise FileNotFoundError(2, "No such file", self.locate(key)) from None
            raise StorageError(
                f"S3 failed at {self.locate(key)}: {redact(str(error)).rstrip('.')}. "
                "Check the bucket, the endpoint and the AWS variables, then run this again."
            ) from None

    def _call(self, method: str, key: str, **arguments: Any) -> Any:
        return self._fs.call_s3(method, Bucket=self._bucket, Key=self._prefix + key, **arguments)

    def _pages(self, folder: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        prefix = self._prefix + (f"{folder}/" if folder else "")
        while True:
            with self._errors(folder):
                page = self._fs.call_s3("list_objects_v2", Bucket=self._bucket, Prefix=prefix, **arguments)
            yield page
            if not page.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def sub(self, folder: str) -> Storage:
        return S3Storage(self.locate(folder), self._probed)

    def read(self, key: str) -> bytes | None:
        try:
            with self._errors(key):
                # In one piece, which spares a request for its size.
                return cast(bytes, self._fs.cat_file(self.locate(key), max_concurrency=1))
        except FileNotFoundError:
            return None

    def open(self, key: str) -> BinaryIO:
        with self._errors(key):
            return cast(BinaryIO, self._fs.open(self.locate(key), "rb", block_size=16 << 20))

    def fetch(self, key: str, into: Callable[[], Path]) -> Path:
        path = into()
        with self._errors(key):
            self._fs.get_file(self.locate(key), str(path))
        return path

    def stat(self, key: str) -> Entry | None:
        try:
            with self._errors(key):
                head = self._call("head_object", key)
        except FileNotFoundError:
            return None
        return Entry(key, head["ContentLength"], head["LastModified"].timestamp(), head["ETag"])

    def keys(self, folder: str) -> Iterator[str]:
        return (entry.key for entry in self.entries(folder))

    def entries(self, folder: str) -> Iterator[Entry]:
        for page in self._pages(folder):
            for item in page.get("Contents", []):
                if not item["Key"].endswith("/"):
                    key = item["Key"].removeprefix(self._prefix)
                    yield Entry(key, item["Size"], item["LastModified"].timestamp(), item["ETag"])

    def folders(self, folder: str = "") -> list[str]:
        prefixes = (item for page in self._pages(folder, Delimiter="/") for item in page.get("CommonPrefixes", []))
        return sorted(item["Prefix"].rstrip("/").rpartition("/")[2] for item in prefixes)

    def is_folder(self, folder: str) -> bool:
        return bool(next(self._pages(folder, MaxKeys=1)).get("Contents"))

    def write(self, key: str, data: bytes, download: Download | None = None) -> None:
        with self._errors(key):
            self._call("put_object", key, Body=data, **_headers(download))

    def _put_if(self, key: str, data: bytes, **condition: str) -> bool:
        with self._errors(key):
            try:
                self._call("put_object", key, Body=data, **condition)
            except OSError as error:
                if _code(error) in _LOST_RACE:
                    return False
                raise
        return True

    def _probe(self) -> None:
        """Locks and commits rest on conditional writes, and some stores accept and ignore them."""
        key = layout.lock(f"probe-{uuid4().hex}")
        self.write(key, b"1")
        ignored = self._put_if(key, b"2", IfNoneMatch="*") or self._put_if(key, b"3", IfMatch='"0"')
        self.delete([key])
        if ignored:
            raise StorageError(
                f"The store behind s3://{self._bucket} ignores conditional writes (If-None-Match, If-Match), "
                "so writers could overwrite each other: upgrade it or use another store."
            )
        self._probed.add(self._bucket)

    def swap(self, key: str, old: bytes | None, new: bytes | None) -> bool:
        if self._bucket not in self._probed:
            self._probe()
        condition = {"IfNoneMatch": "*"}
        if old is not None:
            entry = self.stat(key)
            if entry is None or self.read(key) != old:
                return False
            condition = {"IfMatch": entry.stamp}
        if new is None:
            self.delete([key])
            return True
        # A retried request can fail on the condition that its own first attempt changed.
        return self._put_if(key, new, **condition) or self.read(key) == new

    def staging(self) -> Scratch:
        return Scratch()

    def put(self, staged: Path, key: str, download: Download | None = None) -> None:
        with self._errors(key):
            self._fs.put_file(str(staged), self.locate(key), chunksize=32 << 20, **_headers(download))
        staged.unlink()

    def move(self, key: str, target: str) -> None:
        with self._errors(key):
            self._fs.cp_file(self.locate(key), self.locate(target))
        self.delete([key])

    def delete(self, keys: Iterable[str]) -> None:
        for batch in batched(list(keys), 1000):
            objects = [{"Key": self._prefix + key} for key in batch]
            with self._errors(batch[0]):
                reply = self._fs.call_s3("delete_objects", Bucket=self._bucket, Delete={"Objects": objects})
                for failure in reply.get("Errors", []):
                    raise OSError(f"{failure['Key']} was not deleted: {failure['Message']}")

    def flush(self, key: str) -> None:
        """S3 acknowledges only what is durable."""

    def delta_options(self) -> dict[str, str]:
        """deltalake has its own S3 client: give it what botocore resolved, profiles included."""
        session = _session(*map(os.environ.get, (*_SECRETS, "AWS_PROFILE")))
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
        options = {"AWS_REGION": region, "conditional_put": "etag"}
        if endpoint := _endpoint() or session.get_scoped_config().get("endpoint_url"):
            options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": str(endpoint.startswith("http:")).lower()}
        if credentials := session.get_credentials():
            keys = credentials.get_frozen_credentials()
            values = (keys.secret_key, keys.access_key, keys.token)
            options |= {name: value for name, value in zip(_SECRETS, values, strict=True) if value}
        return options

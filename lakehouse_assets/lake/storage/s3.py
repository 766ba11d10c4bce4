"""Storage in an S3 bucket, configured by the standard AWS variables."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import quote
from uuid import uuid4

from botocore.exceptions import BotoCoreError, ClientError
from fsspec.asyn import sync

from lakehouse_assets.errors import InvalidInput, StorageError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Download, Entry, Storage, aws
from lakehouse_assets.parallel import batched

_LOST_RACE = ("PreconditionFailed", "NoSuchKey")
# S3's 409: another request on the key was under way, and it says nothing about who won.
_OVERLAPPED = ("ConditionalRequestConflict", "OperationAborted")
_OVERLAP_WAITS = (0.05, 0.2, 1, 3)


def _code(error: BaseException) -> str:
    cause = error if isinstance(error, ClientError) else error.__cause__
    return str(cause.response["Error"].get("Code")) if isinstance(cause, ClientError) else ""


def _headers(download: Download | None) -> dict[str, str]:
    if download is None:
        return {}
    is_plain = re.fullmatch(r"[\w.+-]+/[\w.+-]+", download.mime_type, re.ASCII)
    return {
        "ContentType": download.mime_type if is_plain else "application/octet-stream",
        "ContentDisposition": f"attachment; filename*=UTF-8''{quote(download.name, safe='', errors='replace')}",
    }


class S3Storage(Storage):
    is_remote = True

    def __init__(self, uri: str, probed: set[str] | None = None) -> None:
        self.uri = uri.rstrip("/")
        self._bucket, _, prefix = self.uri.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", self._bucket):
            raise InvalidInput("Write the lake as s3://BUCKET/FOLDER, and give credentials in the AWS variables.")
        self._prefix = f"{prefix}/" if prefix else ""
        self._probed = set() if probed is None else probed

    @property
    def _fs(self) -> Any:
        return aws.settings().filesystem

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except (OSError, BotoCoreError, ClientError) as error:
            if isinstance(error, FileNotFoundError) and _code(error) != "NoSuchBucket":
                raise FileNotFoundError(2, "No such file", self.locate(key)) from None
            raise StorageError(
                f"S3 failed at {self.locate(key)}: {aws.redact(str(error)).rstrip('.')}. "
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
        inner = S3Storage(self.locate(folder), self._probed)
        inner.before_write = self.before_write
        return inner

    def read(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError), self._errors(key):
            # In one piece, which spares a request for its size.
            return cast(bytes, self._fs.cat_file(self.locate(key), max_concurrency=1))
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
        with suppress(FileNotFoundError), self._errors(key):
            head = self._call("head_object", key)
            return Entry(key, head["ContentLength"], head["LastModified"].timestamp(), head["ETag"])
        return None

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

    def _check_write(self, key: str) -> None:
        # The check is a request, which each of an archive's many small files can do without.
        if not key.startswith(f"{layout.ARCHIVE}/"):
            self.before_write()

    def write(self, key: str, data: bytes, download: Download | None = None) -> None:
        self._check_write(key)
        with self._errors(key):
            self._call("put_object", key, Body=data, **_headers(download))

    def _call_if(self, method: str, key: str, **arguments: Any) -> bool:
        """False if the request's condition does not hold."""
        waits = iter(_OVERLAP_WAITS)
        with self._errors(key):
            while True:
                try:
                    self._call(method, key, **arguments)
                    return True
                except OSError as error:
                    if _code(error) in _LOST_RACE:
                        return False
                    if _code(error) not in _OVERLAPPED or (wait := next(waits, None)) is None:
                        raise
                    time.sleep(wait)

    def _put_if(self, key: str, data: bytes, **condition: str) -> bool:
        return self._call_if("put_object", key, Body=data, **condition)

    def _tagged(self, key: str) -> tuple[bytes | None, str]:
        """The content with its ETag, from one request so that they belong together."""
        with suppress(FileNotFoundError), self._errors(key):
            reply = self._call("get_object", key)
            return sync(self._fs.loop, reply["Body"].read), reply["ETag"]
        return None, ""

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
        self._check_write(key)
        condition = {"IfNoneMatch": "*"}
        if old is not None or new is None:
            content, etag = self._tagged(key)
            if content != old:
                return False
            condition = {"IfMatch": etag}
        if new is None:
            return old is None or self._call_if("delete_object", key, **condition)
        # A retried request can fail on the condition that its own first attempt changed.
        return self._put_if(key, new, **condition) or self.read(key) == new

    def staging(self) -> Scratch:
        return Scratch()

    def put(self, staged: Path, key: str, download: Download | None = None) -> None:
        self._check_write(key)
        with self._errors(key):
            self._fs.put_file(str(staged), self.locate(key), chunksize=32 << 20, **_headers(download))
        staged.unlink()

    def copy(self, key: str, target: str) -> None:
        with self._errors(key):
            self._fs.cp_file(self.locate(key), self.locate(target))

    def move(self, key: str, target: str) -> None:
        self.copy(key, target)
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

    def now(self) -> float:
        headers = next(self._pages(layout.FORMAT, MaxKeys=1))["ResponseMetadata"]["HTTPHeaders"]
        return parsedate_to_datetime(headers["date"]).timestamp()

    def _region(self, settings: aws.Settings) -> str:
        """s3fs follows a redirect to the bucket's own region, but deltalake must be told."""
        if self._bucket not in settings.bucket_regions:
            try:
                reply = self._fs.call_s3("head_bucket", Bucket=self._bucket)
            except PermissionError as error:
                # Keys that may see only one folder are still told the region.
                reply = getattr(error.__cause__, "response", {})
            headers = reply.get("ResponseMetadata", {}).get("HTTPHeaders", {})
            settings.bucket_regions[self._bucket] = headers.get("x-amz-bucket-region") or settings.region
        return settings.bucket_regions[self._bucket]

    def delta_options(self) -> dict[str, str]:
        with self._errors(layout.TRANSLOG):
            settings = aws.settings()
            return settings.delta_options(self._region(settings))

"""Bucket notifications from SQS. They only say where to look, so a wrong or missing one does no harm."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote_plus

from lakehouse_assets.errors import StorageError
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.parallel import batched

_MOST_REQUESTS, _MOST_SECONDS = 100, 10
# As long as Dagster lets a tick take.
_HIDDEN_SECONDS = 60


def queue_url() -> str | None:
    return os.environ.get("LAKEHOUSE_SQS_URL")


def _uris(body: str) -> Iterator[str]:
    """From a message by S3 itself, by SNS or by EventBridge. Any other, such as S3's test event, gives none."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        event = json.loads(body)
        if "Message" in event:
            yield from _uris(event["Message"])
        if "detail" in event:
            yield f"s3://{event['detail']['bucket']['name']}/{event['detail']['object']['key']}"
        for record in event.get("Records", []):
            yield f"s3://{record['s3']['bucket']['name']}/{unquote_plus(record['s3']['object']['key'])}"


@contextmanager
def _errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    from lakehouse_assets.lake.storage.aws import redact

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise StorageError(f"The queue in LAKEHOUSE_SQS_URL can't be read: {redact(str(error))}") from None


@contextmanager
def changed_keys(lake: Storage, url: str) -> Iterator[set[str]]:
    """The keys within the lake that the queue names. Its messages are deleted only if the block ends well."""
    from lakehouse_assets.lake.storage import aws

    messages: dict[str, dict[str, str]] = {}
    deadline = time.monotonic() + _MOST_SECONDS
    with _errors():
        client = aws.settings().sqs(url)
        for _ in range(_MOST_REQUESTS):
            received = client.receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=_HIDDEN_SECONDS)
            messages |= {message["MessageId"]: message for message in received.get("Messages", [])}
            if not received.get("Messages") or time.monotonic() > deadline:
                break
    uris = {uri for message in messages.values() for uri in _uris(message["Body"])}
    yield {uri.removeprefix(f"{lake.uri}/") for uri in uris if uri.startswith(f"{lake.uri}/")}
    with _errors():
        for batch in batched(messages.values(), 10):
            entries = [{"Id": str(number), "ReceiptHandle": item["ReceiptHandle"]} for number, item in enumerate(batch)]
            client.delete_message_batch(QueueUrl=url, Entries=entries)

"""Bucket notifications from SQS. They only say where to look, so a wrong or missing one does no harm."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote_plus

from lakehouse_assets.errors import StorageError
from lakehouse_assets.lake.storage import Storage

_MOST_REQUESTS = 100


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


def changed_keys(lake: Storage, url: str) -> set[str]:
    """Empty the queue, and give the keys within the lake that it named."""
    import botocore.session
    from botocore.exceptions import BotoCoreError, ClientError

    from lakehouse_assets.lake.s3 import redact

    uris: set[str] = set()
    try:
        client = botocore.session.get_session().create_client("sqs")
        for _ in range(_MOST_REQUESTS):
            messages = client.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages")
            if not messages:
                break
            uris.update(uri for message in messages for uri in _uris(message["Body"]))
            receipts = [
                {"Id": str(number), "ReceiptHandle": item["ReceiptHandle"]} for number, item in enumerate(messages)
            ]
            client.delete_message_batch(QueueUrl=url, Entries=receipts)
    except (BotoCoreError, ClientError) as error:
        raise StorageError(f"The queue in LAKEHOUSE_SQS_URL can't be read: {redact(str(error))}") from None
    return {uri.removeprefix(f"{lake.uri}/") for uri in uris if uri.startswith(f"{lake.uri}/")}

"""Entities as a server's documents, sent in bulk with every item of the reply checked."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
from opensearchpy import TransportError

from lakehouse_assets.errors import LakeError
from lakehouse_assets.search import fields, words
from lakehouse_assets.search.client import TRANSIENT, Client, reason
from lakehouse_assets.search.feed import Update

BATCH_ITEMS, BATCH_BYTES = 2000, 5 << 20
_LONGEST_ID = 512
Action = tuple[str, bytes]


def definition() -> dict[str, Any]:
    """The settings and mappings of an index. A document's `_source` is the exported entity."""
    keyword = {"type": "keyword", "ignore_above": 2000}
    properties = dict.fromkeys(["id", "schema", "schemata", "referents", "datasets", "origin"], keyword) | {
        "caption": {"type": "text"},
        "names": {"type": "text"},
        "text": {"type": "text"},
        "first_seen": {"type": "date", "ignore_malformed": True},
        "last_change": {"type": "date", "ignore_malformed": True},
        "properties": {"properties": fields.property_types()},
    }
    analyzer = {"tokenizer": "standard", "filter": ["lowercase", "asciifolding"]}
    return {
        "settings": {"analysis": {"analyzer": {"default": analyzer}}, "query.default_field": ["names", "text"]},
        "mappings": {"dynamic": False, "_source": {"excludes": ["schemata", "names"]}, "properties": properties},
    }


def _action(change: Update) -> Action:
    id, entity = change
    key = id if len(id.encode()) <= _LONGEST_ID else f"sha256:{hashlib.sha256(id.encode()).hexdigest()}"
    if entity is None:
        return id, orjson.dumps({"delete": {"_id": key}}) + b"\n"
    names, _ = fields.searched(entity)
    latin: set[str] = set()
    for name in names:
        if not name.isascii():
            latin.update([words.fold(name, latin), *words.readings(name)])
    document = entity | {"schemata": fields.lineage()[entity["schema"]], "names": names + sorted(latin)}
    return id, b"%b\n%b\n" % (orjson.dumps({"index": {"_id": key}}), orjson.dumps(document))


def batches(changes: Iterable[Update]) -> Iterator[list[Action]]:
    batch: list[Action] = []
    size = 0
    for action in map(_action, changes):
        if batch and (len(batch) >= BATCH_ITEMS or size + len(action[1]) > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(action)
        size += len(action[1])
    if batch:
        yield batch


def _is_turned_away(client: Client, action: Action, item: dict[str, Any]) -> bool:
    ((verb, result),) = item.items()
    status = result.get("status", 500)
    if "error" not in result and (status < 300 or (verb, status) == ("delete", 404)):
        return False
    cause = reason(result.get("error", status))
    # A node that is shutting down fails its items with a plain 500.
    if status not in TRANSIENT and not cause.startswith(("node_closed", "already_closed")):
        raise LakeError(f'{client.url} refused the entity "{action[0]}" ({cause}): mend that and run this again.')
    return True


def send(client: Client, index: str, actions: list[Action]) -> None:
    """Returns once the server has taken every action."""
    for _ in client.attempts("keeps turning entities away"):
        try:
            items = client.bulk(index=index, body=b"".join(lines for _, lines in actions)).get("items", [])
        except TransportError as error:
            if error.status_code != 413:
                raise
            if len(actions) == 1:
                remedy = "raise its http.max_content_length"
                raise LakeError(f'"{actions[0][0]}" is too large for {client.url}: {remedy}.') from None
            send(client, index, actions[: len(actions) // 2])
            send(client, index, actions[len(actions) // 2 :])
            return
        if len(items) != len(actions):
            raise LakeError(f"{client.url} answered for {len(items)} of {len(actions)} entities: check the server.")
        actions = [action for action, item in zip(actions, items, strict=True) if _is_turned_away(client, action, item)]
        if not actions:
            return

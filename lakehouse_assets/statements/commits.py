"""The commits of the translog, in Delta's format. deltalake reads deletion vectors, but can't write them."""

import json
import time
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

from deltalake import DeltaTable

from lakehouse_assets.errors import Damaged
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.manifest import CHANGED, MISSING
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.statements import deletion_vectors
from lakehouse_assets.statements.deletion_vectors import FIELDS, Vector
from lakehouse_assets.statements.parts import COLUMNS, COUNTED, Part

CHECKPOINT_INTERVAL = 20
_PLAIN = {"minReaderVersion": 1, "minWriterVersion": 2}
_FEATURES = ["deletionVectors"]
_WITH_VECTORS = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": _FEATURES, "writerFeatures": _FEATURES}


def _metadata(table_id: str, *, has_vectors: bool) -> dict[str, Any]:
    columns = {"origin": "string", **COLUMNS}
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in columns.items()]
    settings = {"delta.enableExpiredLogCleanup": "false", "delta.checkpointInterval": str(CHECKPOINT_INTERVAL)}
    return {
        "id": table_id,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": ["origin"],
        "configuration": settings | ({"delta.enableDeletionVectors": "true"} if has_vectors else {}),
    }


def _statistics(part: Part) -> str:
    # Under a vector, Delta takes any count but none and all for "unknown". So these may be of the rows that are left.
    filled = zip(COUNTED, (part.deleted, part.edited, part.merged), strict=True)
    found = {
        "numRecords": part.stored_rows,
        "minValues": {"entity_id": part.first},
        "maxValues": {"entity_id": part.last},
        "nullCount": {"entity_id": 0} | {name: part.stored_rows - count for name, count in filled},
    }
    return json.dumps(found | ({"tightBounds": False} if part.vector else {}), separators=(",", ":"))


def _file(part: Part) -> dict[str, Any]:
    named = {"path": quote(part.path, safe="/=:"), "dataChange": True}
    vector = part.vector and {"storageType": "u", **dict(zip(FIELDS, part.vector, strict=True))}
    return named | ({"deletionVector": vector} if vector else {})


def commit(table: DeltaTable | None, added: Sequence[Part], removed: Sequence[Part], job: str) -> bytes:
    """What follows this version of the table, or starts one. It also gives a table of format 1 today's columns."""
    now, had_vectors = int(time.time() * 1000), bool(table and table.protocol().reader_features)
    # Some readers refuse a table that may have vectors, so it says so only once it has one.
    has_vectors = had_vectors or any(part.vector for part in added)
    actions: list[dict[str, Any]] = [{"commitInfo": {"timestamp": now, "operation": "WRITE", "job": job}}]
    if not table or has_vectors != had_vectors or any(field.name == "id" for field in table.schema().fields):
        actions.append({"protocol": _WITH_VECTORS if has_vectors else _PLAIN})
        actions.append({"metaData": _metadata(str(table.metadata().id if table else uuid4()), has_vectors=has_vectors)})
    actions += ({"remove": _file(part) | {"deletionTimestamp": now}} for part in removed)
    for part in added:
        about = {"partitionValues": {"origin": part.origin}, "size": part.size, "modificationTime": now}
        actions.append({"add": _file(part) | about | {"stats": _statistics(part)}})
    return "\n".join(json.dumps(action, separators=(",", ":")) for action in actions).encode()


def new_start(parts: Sequence[Part]) -> tuple[bytes, bytes]:
    """A commit and its checkpoint that hold just these parts. Neither says which version it is."""
    with Scratch() as scratch:
        (log := scratch.path / "_delta_log").mkdir()
        (log / f"{0:020}.json").write_bytes(content := commit(None, parts, [], "repair"))
        DeltaTable(scratch.path).create_checkpoint()
        return content, max(log.glob("*.checkpoint.parquet")).read_bytes()


def parts_of(table: DeltaTable) -> list[Part]:
    actions = table.get_add_actions(flatten=True)

    def rows(names: Iterable[str]) -> Iterable[tuple[Any, ...]]:
        return zip(*(actions[name].to_pylist() for name in names), strict=True) if actions.num_rows else []

    vectors: list[Vector | None] = [None] * actions.num_rows
    if f"deletion_vector.{FIELDS[0]}" in actions.column_names:
        vectors = [Vector(*row) if row[0] else None for row in rows(f"deletion_vector.{name}" for name in FIELDS)]
    names = ["path", "partition.origin", "size_bytes", "num_records", "min.entity_id", "max.entity_id"]
    found, parts = rows([*names, *(f"null_count.{name}" for name in COUNTED)]), []
    for (path, origin, size, stored, first, last, *nulls), vector in zip(found, vectors, strict=True):
        deleted, edited, merged = (stored - count for count in nulls)
        left = stored - (vector.rows if vector else 0)
        parts.append(Part(unquote(path), origin, size, left, first, last, deleted, edited, merged, vector))
    return sorted(parts, key=lambda part: (part.first, part.path))


def added_by(storage: Storage, version: int) -> list[str]:
    """The keys of the parts and deletion vectors that a commit added."""
    key = layout.translog_commit(version)
    content = storage.read(key)
    try:
        actions = [json.loads(line) for line in (content or b"").splitlines()]
        if any(action.keys() & {"add", "remove", "metaData"} for action in actions):
            added = [action["add"] for action in actions if "add" in action]
            vectors = {add["deletionVector"][FIELDS[0]] for add in added if add.get("deletionVector")}
            parts = (f"{layout.TRANSLOG}/{unquote(add['path'])}" for add in added)
            return [*parts, *map(deletion_vectors.key_of, vectors)]
    except (ValueError, KeyError, AttributeError, TypeError):
        pass
    raise Damaged(storage.uri, {key: MISSING if content is None else CHANGED})

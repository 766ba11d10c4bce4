"""JSON that carries its own checksum, so that damage to a record is never taken for its content."""

import json
from typing import Any

import xxhash

_SEAL, _VALUE = "$checksum", "$value"


def seal_of(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, default=str).encode())


def dumps(value: Any) -> bytes:
    return json.dumps({_SEAL: seal_of(value), _VALUE: value}, default=str).encode() + b"\n"


def loads(content: bytes | None) -> dict[str, Any]:
    """Empty if the record is absent or damaged. Format 1 wrote records without a seal."""
    try:
        stored = json.loads(content or b"{}")
    except ValueError:
        return {}
    if not isinstance(stored, dict):
        return {}
    if stored.keys().isdisjoint([_SEAL, _VALUE]):
        return stored
    value = stored.get(_VALUE)
    return value if isinstance(value, dict) and stored.get(_SEAL) == seal_of(value) else {}

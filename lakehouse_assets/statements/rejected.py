"""Listing the rejects that stand, one by one or by their values."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from lakehouse_assets.errors import Damaged
from lakehouse_assets.lake import drops
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.statements import rejects


@dataclass
class Reject:
    origin: str | None
    file: str
    line: int | None
    reason: str
    prop: str | None = None
    type: str | None = None
    value: str | None = None
    text: str | None = None
    """The line, with the first of its rejects."""


@dataclass
class RejectedValue:
    count: int
    lookup: str | None
    """The name of the lookup that could mend it. None for what is wrong with a whole line."""
    value: str | None
    reason: str
    props: list[str] = field(default_factory=list)


def listed(dataset: DatasetFolder, origin: str | None = None) -> Iterator[Reject]:
    files: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for entry in rejects.current(dataset, origin):
        files[entry["origin"], entry["path"]].add(entry["file"])
    for (name, key), standing in files.items():
        try:
            with dataset.storage.open(key) as stream:
                found = (Reject(name, **json.loads(line)) for line in stream)
                yield from (reject for reject in found if reject.file in standing)
        except (FileNotFoundError, ValueError, TypeError):
            raise Damaged(dataset.storage.uri, {key: "is missing or is not as it was written"}) from None
    for refused in drops.refused(dataset.storage) if origin is None else []:
        yield Reject(None, refused["file"], None, refused["reason"])


def by_value(found: Iterable[Reject]) -> list[RejectedValue]:
    """The most frequent first."""
    groups: dict[tuple[str | None, str], RejectedValue] = {}
    for reject in found:
        lookup, key = reject.type and f"type.{reject.type}", reject.value or reject.reason
        group = groups.setdefault((lookup, key), RejectedValue(0, lookup, reject.value, reject.reason))
        group.count += 1
        group.props += [reject.prop] if reject.prop and reject.prop not in group.props else []
    return sorted(groups.values(), key=lambda group: (-group.count, group.lookup or "", group.value or group.reason))

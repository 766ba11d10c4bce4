"""Making the store fail from some write on, and checking what consumers then see."""

import json
from contextlib import contextmanager

import pytest

from lakehouse_assets import StorageError
from lakehouse_assets.lake.storage.local import LocalStorage
from lakehouse_assets.lake.storage.s3 import S3Storage
from lakehouse_assets.statements.translog import Translog

WRITES = {
    LocalStorage: ["put", "delete", "flush"],
    S3Storage: ["write", "put", "_put_if", "delete", "flush"],
    Translog: ["commit"],
}


class Outage:
    def __init__(self, allowed):
        self.allowed, self.has_struck = allowed, False

    def wrap(self, method):
        def failing(*arguments, **options):
            self.allowed -= 1
            if self.allowed < 0:
                self.has_struck = True
                raise StorageError("The store is down.")
            return method(*arguments, **options)

        return failing


@contextmanager
def failing_after(writes):
    """So many writes succeed and no later one does, which leaves what a crash at that point would."""
    outage = Outage(writes)
    with pytest.MonkeyPatch.context() as patch:
        for owner, names in WRITES.items():
            for name in names:
                patch.setattr(owner, name, outage.wrap(getattr(owner, name)))
        try:
            yield outage
        except StorageError:
            assert outage.has_struck


def without(entities, *keys):
    return {id: {key: value for key, value in data.items() if key not in keys} for id, data in entities.items()}


def follow(dataset, entities, version):
    """What a consumer has after applying the published deltas to the export of `version`."""
    storage, entities = dataset.folder.storage, dict(entities)
    versions = storage.read_json("exports/delta.json")["versions"]
    assert list(versions) == sorted(versions)
    for path in (path for name, path in versions.items() if name > version):
        for change in map(json.loads, storage.read("exports/" + path.rpartition("exports/")[2]).splitlines()):
            id = change["entity"]["id"]
            if change["op"] == "DEL":
                entities.pop(id, None)
            else:
                entities[id] = change["entity"]
    return without(entities, "last_seen")

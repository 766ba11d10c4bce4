"""Committing what a stage has made of texts, and telling the index queue, even after a crash in between."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import polars as pl

from lakehouse_assets import clock
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.queue import Queue
from lakehouse_assets.parallel import batched
from lakehouse_assets.statements import schema
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.files import Files
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import Translog

COMMIT_BYTES = 60 << 20
_SINCE = "unannounced_since"
_IDS_PER_TASK = 10_000


def statements(rows: Sequence[tuple[str | None, ...]]) -> pl.DataFrame:
    columns = dict.fromkeys(["entity_id", "schema", "prop", "value", "source"], pl.String)
    return pl.DataFrame(rows, schema=columns, orient="row").cast(schema.REQUIRED)  # type: ignore[arg-type]


class Commits:
    """That the queue has yet to hear of some is noted in the stage's tag, until the stage writes that anew."""

    def __init__(self, dataset: DatasetFolder, origin: str, job: str, tag: str) -> None:
        self.dataset, self.origin, self.job, self.tag = dataset, origin, job, tag
        self.since: str | None = dataset.tags.get(tag).get(_SINCE)

    def _batch(self, spool: Spool, sources: list[str]) -> Batch:
        if self.since is None:
            self.since = clock.now().isoformat()
            self.dataset.tags.set(self.tag, self.dataset.tags.get(self.tag) | {_SINCE: self.since})
        return Batch(self.origin, self.job, spool, replace=sources, touch=False)

    def batches(self, portions: Iterable[tuple[pl.DataFrame, list[str]]], gone: Iterable[str] = ()) -> Iterator[Batch]:
        """Each portion has all that its sources are to say from now on. Those that are `gone` say nothing more."""
        spool, sources = Spool(), sorted(gone)
        for rows, own in portions:
            spool.add(rows)
            sources += own
            if spool.size >= COMMIT_BYTES:
                yield self._batch(spool, sources)
                spool, sources = Spool(), []
        if sources:
            yield self._batch(spool, sources)

    def announce(self) -> None:
        """Queue the ids of the entities that gained or lost a statement."""
        if self.since is None:
            return
        since, translog, files = datetime.fromisoformat(self.since), Translog(self.dataset), Files(self.dataset.storage)
        is_new = pl.max_horizontal("first_seen", "deleted_at").dt.replace_time_zone(None) >= since
        own = (part for part in translog.parts if part.origin == self.origin)
        found = (files.log([part], ["entity_id"], where=is_new)["entity_id"] for part in own)
        for ids in batched((id_ for column in found for id_ in column.unique(maintain_order=True)), _IDS_PER_TASK):
            Queue(self.dataset.storage).put(ids=sorted(set(ids)), translog=translog.version)

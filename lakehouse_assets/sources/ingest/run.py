"""One run of the ingestor, and the tag by which the next one knows that it has nothing to do."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from lakehouse_assets.lake import changes, layout, names
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.progress import counted
from lakehouse_assets.sources.ingest.abilities import Abilities
from lakehouse_assets.sources.ingest.content import FAILED, PENDING
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.translog import Translog

_TAG = "statements/ingested"
_EXAMPLES = 20


@dataclass
class State:
    """What the last finished run worked from, and what it left."""

    inputs: str = ""
    archives: list[str] = field(default_factory=list)
    """The archive's fingerprint before and after members were unpacked into it."""
    incomplete: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[dict[str, str]]] = field(default_factory=dict)


class Run:
    def __init__(self, dataset: DatasetFolder, *, force: bool = False, retry_failed: bool = False) -> None:
        self.dataset, self.force, self.retry_failed = dataset, force, retry_failed
        self.abilities = Abilities.of(dataset)
        self.state = State(**dataset.tags.get(_TAG))
        self._archive = dataset.tags.get(changes.ARCHIVE) or changes.observe_archive(dataset)
        self._mapped = dataset.storage.folders(layout.MAPPINGS) if self._archive["files"] else []

    @property
    def version(self) -> str:
        abilities = self.abilities
        return fingerprint(self._archive["fingerprint"], self._mapped, abilities.can_extract, abilities.can_recognise)

    def _inputs(self, translog: Translog) -> str:
        # Our own part of the translog counts, since a delete changes what has failed or is pending.
        parts = sorted(part.path for part in translog.parts if part.origin == names.INGEST)
        abilities = self.abilities.can_extract, self.abilities.can_recognise
        # The marker also moves when metadata is rewritten in place, which no listing shows.
        return fingerprint(self._archive["marker"], self._mapped, abilities, parts)

    def _has_grown(self, checksum: str) -> bool:
        entry = self.dataset.storage.stat(layout.blob(checksum))
        return entry is None or entry.stamp != self.state.incomplete[checksum]

    def is_needed(self) -> bool:
        """Answers from tags, without listing the archive or loading the engines."""
        if not self._archive["files"] and not self.state.inputs:
            return False
        return (
            self.force
            or (self.retry_failed and bool(self.state.counts.get(FAILED)))
            or self._archive["fingerprint"] not in self.state.archives
            or self.state.inputs != self._inputs(Translog(self.dataset))
            or any(map(self._has_grown, self.state.incomplete))
        )

    def batches(self) -> Iterator[Batch]:
        """Each batch must be committed before the next is asked for."""
        from lakehouse_assets.sources.ingest.backlog import Backlog, own_translog, unfinished
        from lakehouse_assets.sources.ingest.ingestion import Ingestion

        with self.dataset.lock(names.INGEST):
            retry, incomplete = self.retry_failed, {}
            while True:
                backlog = Backlog(self.dataset, self.abilities, retry_failed=retry)
                ingestion = Ingestion(self.dataset, self.abilities)
                yield from ingestion.batches(backlog.tasks(), len(backlog))
                incomplete, retry = ingestion.incomplete, False
                # Members change the archive, and the tag must name a listing that was worked through.
                if not ingestion.unpacked:
                    break
            translog = own_translog(self.dataset)
            self.state = State(self._inputs(translog), [self._archive["fingerprint"], backlog.fingerprint], incomplete)
            for (status,), rows in unfinished(translog).partition_by("status", as_dict=True).items():
                self.state.counts[status] = len(rows)
                self.state.examples[status] = (
                    rows.head(_EXAMPLES).select(id="source", name="name", error="error").to_dicts()
                )
            self.dataset.tags.set(_TAG, asdict(self.state))

    def settle(self) -> None:
        changes.settle(self.dataset, changes.ARCHIVE, self._archive["marker"])

    def failures(self) -> tuple[int, list[dict[str, str]], str]:
        """How many documents have failed, some of them, and a sentence about them."""
        count, examples = self.state.counts.get(FAILED, 0), self.state.examples.get(FAILED, [])
        if not count:
            return 0, [], ""
        first = f"{examples[0]['name']}: {str(examples[0]['error']).rstrip('.')}"
        where = f"{layout.DOCUMENTS} has every reason, and `lakehouse make --retry-failed` tries again"
        return count, examples, f"{counted(count, 'document')} failed, such as {first}. {where}."

    def waiting(self) -> tuple[int, list[dict[str, str]], str]:
        """The same for pending files. With extraction off, none waits for text."""
        count = self.state.counts.get(PENDING, 0) if self.abilities.is_wanted else 0
        examples = list(self.state.examples[PENDING]) if count else []
        sentences = [f"{counted(count, 'document')} pending, since {self.abilities.remedy()}."] if count else []
        if blobs := [layout.blob(checksum) for checksum in sorted(self.state.incomplete)]:
            examples += [{"name": key, "error": "The bytes don't match the checksum."} for key in blobs[:_EXAMPLES]]
            sentences.append(
                f"{counted(len(blobs), 'blob')} pending, since the bytes of {blobs[0]} don't match its checksum: "
                "let its writer finish, or remove it."
            )
        return count + len(blobs), examples, " ".join(sentences)

"""The stage that turns archived files into documents."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from lakehouse_assets import statements
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.archive import Archive, Listing
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.progress import counted
from lakehouse_assets.sources import ingest
from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import FAILED, PENDING, SUCCESS
from lakehouse_assets.sources.ingest.settings import IngestSettings
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check
from lakehouse_assets.statements.head import head_of

_TAG = "statements/ingested"
_EXAMPLES = 20
_OUTDATED = "outdated"
"""Counted beside the statuses: a document that keeps an earlier reading."""


@dataclass
class Unread:
    """What the last run could not read."""

    incomplete: dict[str, str] = field(default_factory=dict)
    """The blobs whose bytes don't match their checksum, each with its stamp."""
    counts: dict[str, int] = field(default_factory=dict)
    """Of documents, by their status."""
    examples: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    has_weak_ocr: bool = False
    """Whether OCR has read a document with English, for want of the model of the Latin script."""


def unread(dataset: DatasetFolder) -> Unread:
    return dataset.tags.load(_TAG, Unread)


def _inputs(listing: Listing, mapped: list[str], settings: IngestSettings, left: Unread) -> object:
    """The listing's marker also moves when metadata is rewritten in place. What this machine can read counts only
    while something waits for that, since a machine that lacks it could do no better than the last run.
    """
    is_waiting = PENDING in left.counts or _OUTDATED in left.counts or left.has_weak_ocr
    models = settings.models if is_waiting else None
    abilities = is_waiting and (settings.can_extract, models and (models.first.name, models.are_all))
    return listing, mapped, settings.languages, abilities, left.incomplete


class Ingested(BuiltIn):
    """Documents, pages and folders, with their text, from the files that are new in the archive."""

    version = fingerprint(kinds.READERS, kinds.OCR_VERSION)[:8]
    name, follows, sensor, tag = "ingested", ["archive", "mappings"], "archive_changes", _TAG
    origin = lock = names.INGEST
    writes_statements = is_distributed = True
    checks = {
        "failed_documents": "All text of every document was read.",
        "pending_documents": "No file waits to be read.",
    }

    def fingerprint(self, run: Run) -> object:
        dataset, listing = run.dataset, Archive(run.dataset).listing
        if not listing.files:
            return None
        left, mapped = unread(dataset), dataset.storage.folders(layout.MAPPINGS)
        blobs = {key: dataset.storage.stat(layout.blob(key)) for key in left.incomplete}
        left.incomplete = {key: entry.stamp if entry else "" for key, entry in blobs.items()}
        return _inputs(listing, mapped, IngestSettings.of(dataset), left)

    def has_work(self, run: Run) -> bool:
        is_wanted = super().has_work(run) or (run.options.retry_failed and FAILED in unread(run.dataset).counts)
        return is_wanted and bool(Archive(run.dataset).listing.files or run.dataset.tags.get(_TAG))

    def plan(self, run: Run) -> Iterable[Any]:
        return ingest.plan(run.dataset)

    def work(self, run: Run, task: Any) -> None:
        run.commit(ingest.work(run.dataset, task))

    def build(self, run: Run) -> None:
        """All tasks go through one pool of workers."""
        dataset, settings, marker = run.dataset, IngestSettings.of(run.dataset), run.dataset.tags.marker(layout.ARCHIVE)
        retry, tried, kept = run.options.retry_failed, set[str](), list[dict[str, str]]()
        while True:
            backlog = ingest.backlog.Backlog(dataset, settings, retry_failed=retry, but=tried)
            ingestion = ingest.ingestion.Ingestion(dataset, settings)
            run.commit(ingestion.batches(backlog.tasks(), len(backlog)))
            retry = False
            tried, kept = tried | backlog.statuses.keys(), kept + ingestion.kept
            # Members change the archive, and only a listing that was worked through counts as built.
            if not ingestion.has_changed_archive:
                break
        left, listing = Unread(ingestion.incomplete), Archive(dataset).note_listing(marker, backlog.holdings)
        documents = ingest.backlog.readings(dataset)
        for (status,), rows in documents.remove(status=SUCCESS).partition_by("status", as_dict=True).items():
            left.counts[status] = len(rows)
            left.examples[status] = rows.head(_EXAMPLES).select(id="source", name="name", error="error").to_dicts()
        if count := len(documents.filter(ingest.backlog.is_outdated(documents, settings)).remove(status=PENDING)):
            left.counts[_OUTDATED], left.examples[_OUTDATED] = count, kept[:_EXAMPLES]
        left.has_weak_ocr = settings.languages is None and bool(documents["agent"].str.ends_with(" eng").any())
        dataset.tags.set(_TAG, asdict(left))
        run.settle(_inputs(listing, backlog.mapped, settings, left) if listing.files else None)

    def describe(self, run: Run) -> dict[str, Any]:
        return {"files": Archive(run.dataset).listing.files, **unread(run.dataset).counts}

    def evaluate(self, run: Run) -> Iterable[Check]:
        left, settings = unread(run.dataset), IngestSettings.of(run.dataset)
        count, examples = left.counts.get(FAILED, 0), left.examples.get(FAILED, [])
        first = f"{examples[0]['name']}: {str(examples[0]['error']).rstrip('.')}" if examples else ""
        where = f"{layout.DOCUMENTS} has every reason, and `lakehouse make --retry-failed` tries again"
        yield Check(
            "failed_documents", examples, f"{counted(count, 'document')} failed, such as {first}. {where}.", count
        )
        # With extraction off, no document waits for text.
        count = left.counts.get(PENDING, 0) if settings.is_wanted else 0
        examples = list(left.examples[PENDING]) if count else []
        sentences = [f"{counted(count, 'document')} pending, since {settings.remedy()}."] if count else []
        if settings.is_wanted and (outdated := left.counts.get(_OUTDATED, 0)):
            count, kept = count + outdated, left.examples[_OUTDATED]
            cause = f"a new one gives less, as of {kept[0]['name']}: {kept[0]['error']}" if kept else None
            cause = cause or ("their files are missing." if settings.is_installed else f"{settings.remedy()}.")
            examples += kept
            sentences.append(f"An earlier reading stays for {counted(outdated, 'document')}, since {cause}")
        if blobs := [layout.blob(checksum) for checksum in sorted(left.incomplete)]:
            examples += [{"name": key, "error": "The bytes don't match the checksum."} for key in blobs[:_EXAMPLES]]
            sentences.append(
                f"{counted(len(blobs), 'blob')} pending, since the bytes of {blobs[0]} don't match its checksum: "
                "let its writer finish, or remove it."
            )
        yield Check("pending_documents", examples, " ".join(sentences), count + len(blobs))


class Linked(BuiltIn):
    """A person for each email address, the threads of mail, and the folders above each document."""

    name, follows, writes_statements = "linked", ["ingested"], True
    origin, lock = names.LINKS, "links"

    def fingerprint(self, run: Run) -> object:
        return head_of(run.dataset).origins.get(names.INGEST)

    def has_work(self, run: Run) -> bool:
        return super().has_work(run) and bool(self.fingerprint(run) or self.output(run))

    def build(self, run: Run) -> None:
        run.written += statements.writer.commit(run.dataset, ingest.links.batch)

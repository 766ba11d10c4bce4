"""Carrying out a plan. It is stored first, and every step can be repeated, so a killed purge can be finished."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import polars as pl

from lakehouse_assets.errors import Damaged, InvalidInput
from lakehouse_assets.exports import artifacts, holds, index
from lakehouse_assets.exports import plan as export_plan
from lakehouse_assets.exports.integrity import Inspection
from lakehouse_assets.exports.publish import Build
from lakehouse_assets.exports.version_files import VersionFiles
from lakehouse_assets.lake import changes, drops, jobs, layout, names, scratch, sealed
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.releases import REPORT_TAG, Releases
from lakehouse_assets.parallel import batched
from lakehouse_assets.resolver import candidates
from lakehouse_assets.sources import analyze, files
from lakehouse_assets.sources.mapping import stored
from lakehouse_assets.statements import engine, opening, rejects, rewrite, schema
from lakehouse_assets.statements.erased import Erased
from lakehouse_assets.upkeep import history
from lakehouse_assets.upkeep.purge import judged, notes, scan
from lakehouse_assets.upkeep.purge.plan import Plan
from lakehouse_assets.upkeep.purge.terms import Terms

_DERIVED = f"^origin=({names.INGEST}|{names.ANALYZE})/"


@contextmanager
def locked(dataset: DatasetFolder) -> Iterator[Lease]:
    """Keeps out every writer and every build, and refuses a dataset that is not whole."""
    opening.prepare(dataset.require().create())
    with ExitStack() as locks:
        for name in ("adopt", "mappings", names.INGEST, names.ANALYZE, "publish"):
            locks.enter_context(dataset.lock(name))
        locks.enter_context(files.archive_lock(dataset))
        lease = locks.enter_context(dataset.lock())
        Inspection(dataset).require()
        yield lease


def unfinished(dataset: DatasetFolder) -> Plan | None:
    found = sealed.loads(dataset.storage.read(layout.PURGE))
    return Plan.from_dict(found) if found else None


def check_publishable(dataset: DatasetFolder, lease: Lease) -> None:
    """A purge is published whatever the minimums say, so it must not carry along a change that they hold back."""
    latest = Releases(dataset.storage).latest
    if latest is None or latest.voided_by == "purge":
        return
    has_minimums = dataset.config().assertions.min.model_fields_set
    if latest.voided_by or changes.broken_mappings(dataset) or (has_minimums and changes.unpublished(dataset)):
        with dataset.storage.staging() as staging, engine.connect() as connection:
            build = Build.run(export_plan.Plan(dataset, []), lease, staging, connection)
        if cause := holds.reason(build.plan, build.tally):
            raise InvalidInput(
                f"Nothing was erased, since a purge is published at once, and {dataset.name} can't be: {cause}"
            )


def _void_release(dataset: DatasetFolder) -> None:
    """Remove all that was made for earlier versions. The exports stay until the next build replaces them."""
    storage, releases = dataset.storage, Releases(dataset.storage)
    if releases.latest:
        releases.latest.voided_by = "purge"
        files_ = VersionFiles(releases)
        files_.unlist(releases.latest)
        releases.save()
        files_.settle()
    folders = (layout.HASHES, layout.SHARDS, layout.LINKS, layout.queue("index"))
    tags = (layout.tag(name) for name in (REPORT_TAG, "edits/outdated"))
    storage.delete([layout.CANDIDATES, *tags, *(key for folder in folders for key in storage.keys(folder))])
    if not storage.is_remote:
        scratch.sweep(Path(storage.locate(layout.STAGING)))


def withdraw(dataset: DatasetFolder) -> None:
    """For a dataset that could not be built again: no export is better than one that holds the erased."""
    with dataset.lock("publish"):
        index.withdraw(dataset)
        own = [artifact for artifact in artifacts.ALL if dataset.storage.stat(layout.RELEASES)]
        dataset.storage.delete(key for artifact in own for key in (*artifact.all_keys, layout.tag(artifact.tag)))


def _remove_files(dataset: DatasetFolder, plan: Plan) -> None:
    storage, mapped = dataset.storage, set(dataset.storage.folders(layout.MAPPINGS))
    for place in plan.archived:
        if (checksum := place.rpartition("/")[2]) in mapped:
            stored.note_erased_table(dataset, checksum)
        # The metadata goes last, so that no blob is left that looks new.
        storage.delete(
            [place] if place.endswith(".json") else sorted(storage.keys(place), key=lambda key: key.endswith(".json"))
        )
    dataset.tags.mark(layout.ARCHIVE)
    if plan.with_sources:
        dropped = [source.key for source in plan.sources if source.kind == "file"]
        storage.delete(key + end for key in dropped for end in (drops.REASON, ""))


def _without_erased(terms: Terms, groups: list[list[str]]) -> list[str]:
    """The lines of the groups that hold nothing erased. Most don't, so many are looked at together."""
    lines = [line for group in groups for line in group]
    texts = (str(item[key]) for item in map(json.loads, lines) for key in ("reason", "text"))
    if not scan.found_in(terms, texts) & {scan.NAME, scan.ID}:
        return lines
    halves = batched(groups, (len(groups) + 1) // 2) if groups[1:] else []
    return [line for half in halves for line in _without_erased(terms, half)]


def _remove_rejects(dataset: DatasetFolder, plan: Plan) -> None:
    left = {}
    for key in list(dataset.storage.keys(layout.REJECTS)):
        # The rejects of one line go together, since only the first has the line's text.
        groups: dict[tuple[str, int], list[str]] = {}
        # The final scan reports a file that is too damaged for this.
        with suppress(ValueError, KeyError):
            for line in filter(None, (dataset.storage.read(key) or b"").decode().split("\n")):
                groups.setdefault(((item := json.loads(line))["file"], item["line"]), []).append(line)
            kept = [line for batch in batched(groups.values(), 1000) for line in _without_erased(plan.terms, batch)]
            if len(kept) < sum(map(len, groups.values())):
                dataset.storage.write(key, "".join(f"{line}\n" for line in kept).encode())
            left[key] = Counter(json.loads(line)["file"] for line in kept)
    rejects.recount(dataset, left)


def _remove_candidates(dataset: DatasetFolder) -> None:
    """Those of other datasets that were compared with this one."""
    for other in map(dataset.lake.dataset, dataset.lake.names()):
        with suppress(Damaged, pl.exceptions.PolarsError):
            if (saved := candidates.saved(other)) and dataset.name in saved.others:
                other.storage.delete([layout.CANDIDATES])


def erase(dataset: DatasetFolder, lease: Lease, plan: Plan) -> None:
    """Call this under `locked`. The caller then calls `erase_elsewhere`, publishes again, and renews the indexes."""
    dataset.storage.write(layout.PURGE, sealed.dumps(plan.to_dict()))
    erased = Erased(dataset.storage)
    erased.add(plan.ids, plan.copies)
    erased.save()
    notes.add(dataset, plan.terms, [(source.kind, source.key) for source in plan.sources], are_erased=plan.with_sources)
    _void_release(dataset)
    _remove_files(dataset, plan)
    _remove_rejects(dataset, plan)
    for name, ids in plan.judgements.items():
        judged.erase(dataset.lake, name, ids)

    def keep(rows: pl.DataFrame) -> pl.DataFrame:
        # What was derived from a document has that document as its source.
        is_derived = schema.plain_source.is_in(plan.ids) & pl.col("file").str.contains(_DERIVED)
        return erased.drop_from(rows.filter(~is_derived))

    translog = opening.for_writing(dataset, lease)
    rewrite.rewrite(translog, lease, translog.origins, keep, "purge")
    history.expire(dataset, lease, datetime.max)
    analyze.forget(dataset)


def erase_elsewhere(dataset: DatasetFolder, plan: Plan) -> None:
    """Not under `locked`, since a build of another dataset may be waiting for this one."""
    for other in map(dataset.lake.dataset, plan.rebuild[1:]):
        if other.exists():
            with other.create().lock("publish"):
                _void_release(other)
    _remove_candidates(dataset)
    jobs.record(dataset.storage, "purge", entities=plan.count)
    plan.is_erased = True
    dataset.storage.write(layout.PURGE, sealed.dumps(plan.to_dict()))

"""Carrying out a plan. It is stored first, and every step can be repeated, so a killed purge can be finished."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import polars as pl

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports import holds, index
from lakehouse_assets.exports import plan as export_plan
from lakehouse_assets.exports.integrity import Inspection
from lakehouse_assets.exports.publish import Build
from lakehouse_assets.exports.version_files import VersionFiles
from lakehouse_assets.lake import drops, jobs, layout, names, scratch, sealed
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.freshness import Freshness
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.queue import Queue
from lakehouse_assets.lake.releases import REPORT_TAG, Releases
from lakehouse_assets.matching import candidates
from lakehouse_assets.parallel import batched
from lakehouse_assets.project import Project
from lakehouse_assets.sources.mapping.stage import broken_mappings, note_result
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.statements import opening, rejects, rewrite, schema
from lakehouse_assets.statements.erased import Erased
from lakehouse_assets.upkeep import history
from lakehouse_assets.upkeep.purge import judged, notes, scan
from lakehouse_assets.upkeep.purge.plan import PurgePlan
from lakehouse_assets.upkeep.purge.terms import Terms

_DERIVED = f"^origin=({names.INGEST}|{names.ANALYZE})/"


@contextmanager
def locked(project: Project, dataset: DatasetFolder) -> Iterator[Lease]:
    """Keeps out every writer and every build, and refuses a dataset that is not whole."""
    opening.prepare(dataset.require().create())
    with project.locked(dataset) as lease:
        Inspection(dataset).require()
        yield lease


def unfinished(dataset: DatasetFolder) -> PurgePlan | None:
    found = sealed.loads(dataset.storage.read(layout.PURGE))
    return PurgePlan.from_dict(found) if found else None


def check_publishable(project: Project, dataset: DatasetFolder, lease: Lease) -> None:
    """A purge is published whatever the minimums say, so it must not carry along a change that they hold back."""
    latest = Releases(dataset.storage).latest
    if latest is None or latest.voided_by == "purge":
        return
    has_minimums = dataset.config().assertions.min.model_fields_set
    if latest.voided_by or broken_mappings(dataset) or (has_minimums and project.run("exports", dataset).is_stale):
        (build := Build(export_plan.Plan(dataset, []), lease)).close()
        if cause := holds.reason(build.plan, build.counts):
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
    folders = (layout.HASHES, layout.TASKS, layout.LINKS, layout.INPUTS)
    storage.delete(
        [layout.CANDIDATES, layout.tag(REPORT_TAG), *(key for name in folders for key in storage.keys(name))]
    )
    Queue(storage).replace_all()
    if not storage.is_remote:
        scratch.sweep(Path(storage.locate(layout.STAGING)))


def withdraw(project: Project, dataset: DatasetFolder) -> None:
    """For a dataset that could not be built again: no export is better than one that holds the erased."""
    with dataset.lock("publish"):
        index.withdraw(dataset)
        files = Published.all(dataset)
        own = [key for each in project.exporters for key in each.all_keys if dataset.storage.stat(layout.RELEASES)]
        dataset.storage.delete([*own, *(file.path for file in files.values())])
        dataset.storage.delete(layout.tag(f"exports/{name}") for name in files)


def _remove_files(dataset: DatasetFolder, plan: PurgePlan) -> None:
    storage, mapped = dataset.storage, set(dataset.storage.folders(layout.MAPPINGS))
    checksums = {place.rpartition("/")[2] for place in plan.archived}
    # Rejects quote the rows of their table, in which a name may be spread over cells where no search finds it.
    for origin in [
        *editions.mark_erased(dataset, checksums),
        *(names.MAPPING_PREFIX + it for it in checksums & mapped),
    ]:
        for key in list(storage.keys(f"{layout.REJECTS}/{layout.partition(origin)}")):
            storage.write(key, b"")
    for place in plan.archived:
        if (checksum := place.rpartition("/")[2]) in mapped:
            # The table goes on purpose, so its absence is no fault.
            note_result(dataset, checksum, {"is_erased": True})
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
    texts = (str(item.get(key)) for item in map(json.loads, lines) for key in ("reason", "text", "value"))
    if not scan.found_in(terms, texts) & {scan.NAME, scan.ID}:
        return lines
    halves = batched(groups, (len(groups) + 1) // 2) if groups[1:] else []
    return [line for half in halves for line in _without_erased(terms, half)]


def _remove_rejects(dataset: DatasetFolder, plan: PurgePlan) -> None:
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


def _erase_stages(project: Project, dataset: DatasetFolder, ids: list[str]) -> None:
    """Each stage then runs again. The files of one that is not loaded go as a whole, and errors may quote values."""
    for run in project.runs(dataset):
        with run.blamed():
            run.stage.erase(run, ids)
    for name in set(dataset.storage.folders(layout.STAGES)) - project.stages.keys():
        dataset.storage.delete(dataset.storage.keys(f"{layout.STAGES}/{name}"))
    for name in list(freshness := Freshness(dataset.storage)):
        freshness.note(name, inputs="", error="", fault="", warnings="")


def erase(project: Project, dataset: DatasetFolder, lease: Lease, plan: PurgePlan) -> None:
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
        is_linked = pl.col("file").str.starts_with(f"{layout.partition(names.LINKS)}/")
        is_derived |= is_linked & pl.col("entity_id").is_in(plan.correspondents)
        is_derived |= pl.col("entity_id").is_in(plan.unnamed)
        return erased.drop_from(rows.filter(~is_derived))

    translog = opening.for_writing(dataset, lease)
    rewrite.rewrite(translog, lease, translog.origins, keep, "purge")
    history.expire(dataset, lease, datetime.max)
    _erase_stages(project, dataset, plan.ids)


def erase_elsewhere(project: Project, dataset: DatasetFolder, plan: PurgePlan) -> None:
    """Not under `locked`, since a build of another dataset may be waiting for this one."""
    for other in map(dataset.lake.dataset, plan.rebuild[1:]):
        if other.exists():
            with other.create().lock("publish"):
                _void_release(other)
                _erase_stages(project, other, plan.ids)
    candidates.remove_against(dataset)
    jobs.record(dataset.storage, "purge", entities=plan.count)
    plan.is_erased = True
    dataset.storage.write(layout.PURGE, sealed.dumps(plan.to_dict()))

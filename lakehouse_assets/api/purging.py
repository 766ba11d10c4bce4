"""A purge from start to end: read pending input, plan, erase, publish again, and look for what is left."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from lakehouse_assets.errors import InvalidInput, LakeError
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.orchestration import history, make
from lakehouse_assets.progress import counted
from lakehouse_assets.project import Project
from lakehouse_assets.search import indexer
from lakehouse_assets.sources.ingest.content import FAILED, PENDING
from lakehouse_assets.sources.ingest.stage import unread
from lakehouse_assets.upkeep.purge import check, erase, plan
from lakehouse_assets.upkeep.purge.plan import PurgePlan


@dataclass
class Purged:
    entities: int
    erased: list[str]
    """Each entity by its name, and each document by its path."""
    sources: list[str]
    """Documents, tables, dropped files and containers that hold the erased: removed too if that was asked for."""
    others: list[str]
    """Other entities, folders and datasets that name the erased, and stay as they are."""
    rebuild: list[str]
    """The datasets that are published again."""
    traces: list[str]
    """Each file in which the final scan still found something. A dry run has none."""
    warnings: list[str]


def _shown(planned: PurgePlan, traces: Sequence[str] = (), warnings: Sequence[str] = ()) -> Purged:
    sources = list(map(str, planned.sources))
    return Purged(
        planned.count,
        planned.subjects,
        sources,
        planned.others,
        planned.rebuild,
        [*traces],
        [*planned.warnings, *warnings],
    )


def _unread(dataset: DatasetFolder) -> list[str]:
    counts = unread(dataset).counts
    count = counts.get(FAILED, 0) + counts.get(PENDING, 0)
    place = f"{layout.DOCUMENTS} lists them"
    return [f"{counted(count, 'document')} could not be read, and may name the erased: {place}."] if count else []


def _is_renewed(project: Project, dataset: DatasetFolder, made: make.Made) -> bool:
    """Whether no export from before the purge is left."""
    if not (last := Releases(dataset.storage).latest):
        return True
    with suppress(LakeError):
        return not last.voided_by and (dataset.name in made.published or project.is_published(dataset))
    return False


def _finish(project: Project, dataset: DatasetFolder, planned: PurgePlan) -> Purged:
    if not planned.is_erased:
        erase.erase_elsewhere(project, dataset, planned)
    lake = dataset.lake
    planned.rebuild = [name for name in planned.rebuild if lake.dataset(name).exists()]
    history.forget(lake, planned.rebuild)
    made = make.Made()
    try:
        made = make.make(project, lake, planned.rebuild)
    finally:
        failed = [name for name in planned.rebuild if not _is_renewed(project, lake.dataset(name), made)]
        for name in failed:
            erase.withdraw(project, lake.dataset(name))
    errors = [f"{name} can't be built, so its exports were removed." for name in failed]
    if failed:
        make.make(project, lake, [])
    for name in planned.rebuild:
        try:
            indexer.erase(lake.dataset(name))
        except LakeError as error:
            errors.append(str(error))
    done = _shown(planned, list(check.traces(dataset, planned)), [*made.warnings, *made.errors, *_unread(dataset)])
    dataset.storage.delete([layout.PURGE])
    if errors:
        raise LakeError(f"The lake is purged, but not all that follows from it: {' '.join([*errors, *made.errors])}")
    return done


def purge(
    project: Project,
    dataset: DatasetFolder,
    ids: Sequence[str],
    text: str | None,
    with_sources: bool,
    dry_run: bool,
    confirm: Callable[[Purged], bool] | None,
) -> Purged:
    if not ids and text is None:
        raise InvalidInput("Say what to purge: entity ids, or --text with a name or an address.")
    if earlier := erase.unfinished(dataset.require()):
        is_same = (earlier.asked, earlier.with_sources) == ([*ids, *filter(None, [text])], with_sources)
        if dry_run:
            return _shown(earlier, warnings=["This is the plan of a purge that was cut short. The next finishes it."])
        if not earlier.is_erased:
            with erase.locked(project, dataset) as lease:
                erase.erase(project, dataset, lease, earlier)
        done = _finish(project, dataset, earlier)
        if is_same:
            return done
    make.read_input(project, dataset)
    with erase.locked(project, dataset) as lease:
        planned = plan.make(dataset, ids, text, with_sources=with_sources)
        if dry_run:
            return _shown(planned, warnings=_unread(dataset))
        for name in planned.rebuild:
            erase.check_publishable(project, dataset.lake.dataset(name), lease)
        if confirm and not confirm(_shown(planned)):
            raise InvalidInput("Nothing was erased.")
        erase.erase(project, dataset, lease, planned)
    return _finish(project, dataset, planned)

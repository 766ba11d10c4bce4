"""Renaming or removing a dataset, with all that refers to it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from lakehouse_assets.errors import InvalidInput, LakeError
from lakehouse_assets.lake import former_names, layout, members
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.matching import candidates
from lakehouse_assets.orchestration import history, make
from lakehouse_assets.project import Project
from lakehouse_assets.resolver import canonical, private_ids
from lakehouse_assets.search import indexer
from lakehouse_assets.upkeep import folders, mentions


@dataclass
class Moved:
    edited: list[str]
    """The datasets whose config.yml named it."""
    rebuild: list[str]
    """The datasets that are published again."""
    servers: list[str]
    """The search servers that have an index of it."""
    warnings: list[str] = field(default_factory=list)


def _published(lake: LakeFolder, names: list[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if lake.storage.stat(f"{name}/{layout.RELEASES}")]


def _refuse_during_purge(dataset: DatasetFolder) -> None:
    if dataset.storage.stat(layout.PURGE):
        raise InvalidInput(f"A purge of {dataset.name} has not finished: run that again first.")


def _finish(project: Project, old: DatasetFolder, new: str | None, moved: Moved) -> None:
    lake = old.lake
    candidates.remove_against(old)
    lake.storage.delete([layout.tag(f"attempts/{old.name}")])
    history.forget(lake, [old.name], successors=[new] if new else [])
    made = make.make(project, lake, moved.rebuild)
    if project.sources_of(old.name):
        remedy = f'change that to "{new}"' if new else "take them out"
        moved.warnings.append(f'The project file has sources for "{old.name}", which fail from now on: {remedy}.')
    if made.errors:
        done = f'is renamed to "{new}"' if new else "is removed"
        raise LakeError(f'"{old.name}" {done}, but not all could be published again: {" ".join(made.errors)}')


def rename(project: Project, lake: LakeFolder, name: str, new_name: str) -> Moved:
    old, new = lake.dataset(name), lake.dataset(new_name)
    note, edits = folders.renaming(new), mentions.planned(lake, name, new_name)
    if note.get("from") != name and old.require() and new.exists():
        raise InvalidInput(f'There is a dataset "{new_name}" already: choose another name, or remove it first.')
    if not note.get("is_moved"):
        _refuse_during_purge(old)
        indexer.drop_from_servers(old)
        former_names.note(old, new_name)
        with project.locked(pinned := lake.dataset(name).pinned()):
            folders.move(pinned, new, indexer.servers(old))
            if old.storage.is_remote:
                folders.remove(pinned)
    elif old.storage.is_remote and folders.renaming(old).get("token") == note["token"]:
        folders.remove(old)
    new = lake.dataset(new_name)
    mentions.retitle(new, name)
    for other, content in edits.items():
        mentions.write(lake.dataset(other), content)
    readers = [new_name, *edits, *(each.name for each in members.collections_of(new))]
    moved = Moved(list(edits), _published(lake, readers), folders.renaming(new)["servers"])
    try:
        _finish(project, old, new_name, moved)
        indexer.load_again(new, moved.servers)
    except LakeError:
        new.storage.delete([layout.RENAME])
        raise
    new.storage.delete([layout.RENAME])
    return moved


def _note_private_ids(lake: LakeFolder) -> None:
    """A judgement may name an id of the dataset that goes, and only that dataset can tell that the id is private."""
    for other in lake.names():
        with suppress(LakeError):
            if len(links := canonical.judged(dataset := lake.dataset(other)).links().table):
                private_ids.among(dataset, pl.concat([links["id"], links["canonical_id"].unique()]))


def remove(project: Project, lake: LakeFolder, name: str, confirm: Callable[[Moved], bool] | None) -> Moved:
    dataset = lake.dataset(name).require()
    _refuse_during_purge(dataset)
    edits, servers = mentions.planned(lake, name, None), indexer.servers(dataset)
    moved = Moved(
        list(edits), _published(lake, [*edits, *(it.name for it in members.collections_of(dataset))]), servers
    )
    if confirm and not confirm(moved):
        raise InvalidInput("Nothing was removed.")
    indexer.drop_from_servers(dataset)
    former_names.note(dataset, None)
    _note_private_ids(lake)
    for other, content in edits.items():
        mentions.write(lake.dataset(other), content)
    with project.locked(pinned := lake.dataset(name).pinned()):
        folders.remove(pinned)
    _finish(project, dataset, None, moved)
    return moved

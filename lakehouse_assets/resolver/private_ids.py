"""The ids of private datasets that judgements name, which no other dataset may publish."""

from collections.abc import Iterable

import polars as pl

from lakehouse_assets.errors import Damaged
from lakehouse_assets.lake import judgement_files, layout, sealed, visibility
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.resolver.canonical import Judged
from lakehouse_assets.statements import hashing
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog


def _known_to(dataset: DatasetFolder, names: Iterable[str], ids: pl.Series) -> pl.Series:
    return Snapshot([Translog(dataset.lake.dataset(name)) for name in names]).known(ids) if len(ids) else ids


def _noted(storage: Storage, news: set[str]) -> set[str]:
    """The hashes that this folder keeps, with the `news`. Nothing can derive them again, so there are two copies."""
    while True:
        contents = {key: storage.read(key) for key in (layout.PRIVATE_IDS, layout.tag("private_ids"))}
        copies = {key: sealed.loads(content).get("ids", []) for key, content in contents.items()}
        if contents[layout.PRIVATE_IDS] is not None and not any(copies.values()):
            cause = (
                "is not as it was written (if you remove it, ids of private datasets that are gone may be published)"
            )
            raise Damaged(storage.uri, {layout.PRIVATE_IDS: cause})
        hashes = news.union(*copies.values())
        behind = [key for key, copy in copies.items() if len(copy) < len(hashes)]
        if all(storage.swap(key, contents[key], sealed.dumps({"ids": sorted(hashes)})) for key in behind):
            return hashes


def among(dataset: DatasetFolder, ids: pl.Series) -> pl.Series:
    """Those of the ids that a private dataset has or had. Their hashes are kept, since it may be removed."""
    *own, store = judgement_files.stores(dataset)
    # Other datasets read this one's judgements only if they are shared.
    names = [name for name in visibility.private_names(dataset.lake) if own or name != dataset.name]
    noted = _noted(store.storage, set(hashing.sha1(_known_to(dataset, names, ids))))
    noted = noted.union(*(_noted(each.storage, set()) for each in own))
    return ids.filter(hashing.sha1(ids).is_in(list(noted))) if noted else ids.clear()


def concealed(judged: Judged, translogs: list[Translog]) -> list[str]:
    """The merged ids that are private, and that neither this dataset nor a public one has too."""
    dataset, table = judged.dataset, judged.links().table
    if table.is_empty():
        return []
    ids = among(dataset, pl.concat([table["id"], table["canonical_id"].unique()]))
    if ids.is_empty():
        return []
    ids = ids.filter(~ids.is_in(Snapshot(translogs).known(ids).implode()))
    public = visibility.public_names(dataset.lake)
    return sorted(ids.filter(~ids.is_in(_known_to(dataset, sorted(public), ids).implode())))

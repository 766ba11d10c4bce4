"""The ids of private datasets that judgements name, which no other dataset may publish."""

from collections.abc import Iterable

import polars as pl

from lakehouse_assets.lake import judgement_files, layout, sealed, visibility
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.resolver.view import View
from lakehouse_assets.statements import hashing
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog


def _known_to(dataset: DatasetFolder, names: Iterable[str], ids: pl.Series) -> pl.Series:
    return Snapshot([Translog(dataset.lake.dataset(name)) for name in names]).known(ids) if len(ids) else ids


def among(dataset: DatasetFolder, ids: pl.Series) -> pl.Series:
    """Those of the ids that another, private dataset has or had. Their hashes are kept, since it may be removed."""
    found = _known_to(dataset, visibility.private_others(dataset, has_judgements=True), ids)
    noted: set[str] = set()
    for store in judgement_files.stores(dataset):
        content = store.storage.read(layout.PRIVATE_IDS)
        noted.update(sealed.loads(content).get("ids", []))
    if news := set(hashing.sha1(found)) - noted:
        while not store.storage.swap(
            layout.PRIVATE_IDS, content, sealed.dumps({"ids": sorted(news.union(sealed.loads(content).get("ids", [])))})
        ):
            content = store.storage.read(layout.PRIVATE_IDS)
    return ids.filter(hashing.sha1(ids).is_in([*noted, *news])) if noted or news else found


def concealed(view: View) -> list[str]:
    """The merged ids that are private, and that neither this dataset nor a public one has too."""
    dataset, table = view.judged.dataset, view.judged.links().table
    if table.is_empty():
        return []
    ids = among(dataset, pl.concat([table["id"], table["canonical_id"].unique()]))
    if ids.is_empty():
        return []
    ids = ids.filter(~ids.is_in(Snapshot(view.translogs).known(ids).implode()))
    public = set(dataset.lake.names()).difference(visibility.private_names(dataset.lake))
    return sorted(ids.filter(~ids.is_in(_known_to(dataset, sorted(public), ids).implode())))

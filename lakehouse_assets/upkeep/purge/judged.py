"""The judgements on purged ids, wherever in the lake they were made, and the datasets that publish their effect."""

import json
from contextlib import suppress
from itertools import pairwise

import polars as pl
from nomenklatura.judgement import Judgement
from nomenklatura.resolver import Edge

from lakehouse_assets import clock
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import judgement_files, members
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.judgement_files import JudgementStore
from lakehouse_assets.resolver import judgements
from lakehouse_assets.statements.links import Links
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog

SHARED = ""
"""Stands for the lake's own store among the names of datasets."""


def _store(lake: LakeFolder, name: str) -> JudgementStore:
    return JudgementStore(lake.storage if name == SHARED else lake.dataset(name).storage, name == SHARED)


def _named(store: JudgementStore, ids: set[str]) -> set[str]:
    """Withdrawn judgements count too."""
    lines = (line for file in store.files() for line in file.read().splitlines() if line.strip())
    return {id_ for line in lines for id_ in json.loads(line)[:2] if id_ in ids}


def holders(lake: LakeFolder, names: list[str], ids: set[str]) -> dict[str, set[str]]:
    """Those of the datasets that have any of these ids, each with the ones that it has."""
    wanted = pl.Series(sorted(ids), dtype=pl.String)
    found = {name: set(Snapshot([Translog(lake.dataset(name))]).known(wanted)) for name in names if ids}
    return {name: known for name, known in found.items() if known}


def plan(dataset: DatasetFolder, ids: set[str], stored: set[str]) -> tuple[dict[str, list[str]], set[str]]:
    """For each store the ids whose judgements go, and the datasets that have published one of those.

    `stored` are the `ids` that are more than a cluster's label. Elsewhere, an id that another dataset has too is
    still that dataset's.
    """
    lake = dataset.lake
    others = [name for name in lake.names() if name != dataset.name]
    going, readers = {dataset.name: _named(_store(lake, dataset.name), ids)}, set[str]()
    for name in [SHARED, *others]:
        if named := _named(store := _store(lake, name), stored):
            served = others
            with suppress(InvalidInput):
                below = [member.name for member in members.members(lake.dataset(name))] if name != SHARED else []
                served = [member for member in below if member != dataset.name] if dataset.name in below else others
            going[name] = named.difference(*holders(lake, served, named).values())
            if going[name] and name != SHARED:
                readers.add(name)
            elif going[name]:
                links = judgements.links_of(judgements.verdicts(store.files()))
                for holder in holders(lake, others, set(Snapshot([], links).clusters(going[name]))):
                    readers |= {holder, *(each.name for each in members.collections_of(lake.dataset(holder)))}
    return {name: sorted(found) for name, found in going.items() if found}, readers


def _bridges(store: JudgementStore, ids: list[str]) -> list[str]:
    """Others that were one entity only by way of a purged id stay one."""
    merges = judgements.read(store.files()).filter(judgements.is_positive)
    goes = {end: pl.col(end).is_in(ids) for end in ("left", "right")}
    groups = Links.of_pairs(merges.filter(*goes.values()))
    ends = pl.concat(
        merges.filter(goes[one], ~goes[other]).select("user", gone=one, stays=other)
        for one, other in (("left", "right"), ("right", "left"))
    )
    ends = (
        ends.with_columns(groups.canonical(ends["gone"]))
        .group_by("gone")
        .agg(pl.col("stays").unique().sort(), pl.max("user"))
    )
    return [
        Edge(left, right, Judgement.POSITIVE, None, user, clock.now().isoformat()).to_line()
        for _, staying, user in ends.sort("gone").iter_rows()
        for left, right in pairwise(staying)
    ]


def erase(lake: LakeFolder, name: str, ids: list[str]) -> None:
    with _store(lake, name).lock():
        store, gone = _store(lake, name), set(ids)
        if bridges := _bridges(store, ids):
            store.write(judgement_files.next_key(store.files()), "".join(bridges).encode())
        changed: dict[str, bytes] = {}
        for file in store.files():
            lines = file.read().splitlines(keepends=True)
            kept = [line for line in lines if not line.strip() or gone.isdisjoint(json.loads(line)[:2])]
            changed |= {file.key: b"".join(kept)} if kept != lines else {}
        if changed:
            store.rewrite(changed)

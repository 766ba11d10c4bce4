"""A lake against a plain model of it, under random steps. `python -m lakehouse_assets_tests.model 200` runs many."""

import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from followthemoney import ValueEntity

from lakehouse_assets import InvalidInput, Lake
from lakehouse_assets.statements import ranges
from lakehouse_assets_tests.faults import follow, without
from lakehouse_assets_tests.support import configure, entity, exported, holders, publish

PROPS = ("summary", "notes")
ORIGINS = ("one", "two")
WHOLE = None
"""Stands for the entity itself among its values."""


@dataclass
class Edit:
    id: str
    added: set = field(default_factory=set)
    removed: set = field(default_factory=set)
    """Both hold pairs of an entity's id and a value."""


@dataclass
class Store:
    """What one dataset was told."""

    said: dict = field(default_factory=lambda: {origin: set() for origin in ORIGINS})
    edits: list = field(default_factory=list)
    known: set = field(default_factory=set)
    purged: set = field(default_factory=set)

    def rows(self):
        """The pairs that show, and the corrections that show only beside another member of their cluster."""

        def is_kept(pair, edits):
            return not any(pair in edit.removed or (pair[0], WHOLE) in edit.removed for edit in edits)

        sourced = {pair for said in self.said.values() for pair in said if is_kept(pair, self.edits)}
        added = {
            pair
            for number, edit in enumerate(self.edits)
            for pair in edit.added
            if is_kept(pair, self.edits[number + 1 :])
        }
        there = {id for id, value in sourced | added if value is WHOLE}
        return {pair for pair in sourced | added if pair[0] in there}, {pair for pair in added if pair[0] not in there}


def agree(lake, model, *place):
    differing = {key: (lake.get(key), model.get(key)) for key in {*lake, *model} if lake.get(key) != model.get(key)}
    assert not differing, (*place, differing)


class Model:
    """`open` is public, `secret` is private, and `all` is a collection of `open` and `more`. Judgements are shared."""

    def __init__(self, lake, rng):
        self.lake, self.rng, self.steps = lake, rng, Counter()
        self.stores = {name: Store() for name in ("open", "more", "secret")}
        self.clusters, self.released, self.fetched, self.minimum = [], {}, {}, 0
        lake.folder.create()
        lake.folder.storage.write("config.yml", b"shared_judgements: true")
        for name in (*self.stores, "all"):
            text = {"secret": "hidden: true", "all": "children: [open, more]"}.get(name, "title: Any")
            configure(lake.dataset(name), text)
        for name in self.stores:
            self.add(name)
        for name in (*self.stores, "all"):
            self.publish(name)

    def cluster(self, id):
        return next((cluster for cluster in self.clusters if id in cluster), frozenset([id]))

    def entities(self, *states):
        shown, beside = (set().union(*(state[part] for state in states)) for part in (0, 1))
        found = {self.cluster(id): set() for id, _ in shown}
        for id, value in shown | beside:
            if value is not WHOLE and self.cluster(id) in found:
                found[self.cluster(id)].add(value)
        return found

    def seen(self, entities):
        """Exported entities in the model's terms."""
        return {
            self.cluster(next(id for id in [data["id"], *data.get("referents", [])] if not id.startswith("NK-"))): {
                (prop, value) for prop, values in data["properties"].items() for value in values
            }
            for data in entities
        }

    def some_id(self, name):
        return f"{name}-{self.rng.randrange(6)}"

    def living(self, name):
        return self.rng.choice(sorted({id for id, _ in self.stores[name].rows()[0]}) or [None])

    def value(self):
        return self.rng.choice(PROPS), self.rng.choice("uvw")

    def _import(self, name, replace):
        store, origin = self.stores[name], self.rng.choice(ORIGINS)
        given = [(self.some_id(name), self.value()) for _ in range(self.rng.randint(1, 5))]
        entities = [entity(id, **{prop: value}) for id, (prop, value) in given]
        self.lake.dataset(name).import_entities(entities, origin, replace=replace, allow_shrink=True)
        pairs = {pair for id, value in given for pair in ((id, value), (id, WHOLE)) if id not in store.purged}
        store.said[origin] = pairs | (set() if replace else store.said[origin])
        store.known |= {id for id, _ in pairs}
        named = {id for edit in store.edits for id, value in pairs & edit.removed if value is WHOLE}
        for edit in [] if replace else store.edits:
            edit.removed -= {(member, WHOLE) for id in named for member in self.cluster(id)}

    def add(self, name):
        self._import(name, replace=False)

    def replace(self, name):
        self._import(name, replace=True)

    def _members(self, name, id):
        """Those whose statements show."""
        return sorted({member for part in self.stores[name].rows() for member, _ in part} & self.cluster(id))

    def edit(self, name):
        store, (prop, value) = self.stores[name], self.value()
        if id := self.living(name):
            had = {each for each in self.entities(store.rows())[self.cluster(id)] if each[0] == prop}
            with self.lake.dataset(name).edit(self.rng.choice(["nora", "omar"])) as session:
                session.get(id).set(prop, value)
            if had != {(prop, value)}:
                removed = {
                    (member, each) for member in self.cluster(id) & store.known for each in had - {(prop, value)}
                }
                added = {(self._members(name, id)[0], each) for each in {(prop, value)} - had}
                store.edits.append(Edit(session.result.id, added, removed))

    def create(self, name):
        id, value = f"{name}-made-{self.steps.total()}", self.value()
        with self.lake.dataset(name).edit() as session:
            session.put(ValueEntity.from_dict(entity(id, **{value[0]: value[1]})))
        self.stores[name].edits.append(Edit(session.result.id, {(id, WHOLE), (id, value)}))
        self.stores[name].known.add(id)

    def delete(self, name):
        if id := self.living(name):
            removed = {(member, WHOLE) for member in self._members(name, id)}
            self.stores[name].edits.append(Edit(self.lake.dataset(name).delete(id).id, removed=removed))

    def undo(self, name):
        store = self.stores[name]
        if standing := [edit for edit in store.edits if edit.added or edit.removed]:
            edit = self.rng.choice([standing[-1], self.rng.choice(standing)])
            assert self.lake.dataset(name).undo(None if edit is standing[-1] else edit.id).id == edit.id
            store.edits.remove(edit)

    def merge(self, name):
        left, right = self.living(name), self.living(self.rng.choice(list(self.stores)))
        if left and right and left != right:
            self.lake.dataset(name).decide(left, right, "positive")
            joined = self.cluster(left) | self.cluster(right)
            self.clusters = [cluster for cluster in self.clusters if not cluster & joined] + [joined]

    def part(self, name):
        if pairs := [sorted(cluster) for cluster in self.clusters if len(cluster) == 2]:
            pair = self.rng.choice(pairs)
            self.lake.dataset(name).decide(*pair, "negative")
            self.clusters.remove(frozenset(pair))

    def compact(self, name):
        store, days = self.stores[name], self.rng.choice([None, 0])
        self.lake.dataset(name).compact(days)
        if days == 0:
            # An id of which nothing stands is forgotten, unless its cluster still shows somewhere.
            standing = {
                id for pairs in (*store.said.values(), *(edit.added for edit in store.edits)) for id, _ in pairs
            }
            beside = [name, *({"open", "more"} if name != "secret" else ())]
            shown = {id for each in beside for id, _ in self.stores[each].rows()[0]}
            doubtful = {id for id in store.known - standing if self.cluster(id) & shown}
            remembered = self.lake.dataset(name).snapshot().known(pl.Series(sorted(doubtful), dtype=pl.String))
            store.known = standing | set(remembered)

    def guard(self, name):
        self.minimum = self.rng.randrange(5)
        configure(self.lake.dataset("open"), f"assertions: {{min: {{entity_count: {self.minimum}}}}}")

    def purge(self, name):
        store = self.stores[name]
        if (id := self.living(name)) is None:
            return
        self.minimum = 0
        configure(self.lake.dataset("open"), "title: Any")
        gone = self.cluster(id) & store.known
        done = self.lake.dataset(name).purge(id)
        store.purged |= gone
        store.known -= gone
        store.said = {origin: {pair for pair in pairs if pair[0] not in gone} for origin, pairs in store.said.items()}
        for edit in store.edits:
            edit.added, edit.removed = (
                {pair for pair in part if pair[0] not in gone} for part in (edit.added, edit.removed)
            )
        self.clusters = [cluster - gone for cluster in self.clusters if cluster - gone]
        assert done.traces == [], done.traces
        assert [key for id in gone for key in holders(self.lake, f'{id}"')] == []
        for each in sorted(done.rebuild, key="all".__eq__):
            self.fetched[each] = []
            self._published(each)

    def _published(self, name):
        if name != "all":
            self.released[name] = self.stores[name].rows()
        states = [self.released[each] for each in (["open", "more"] if name == "all" else [name])]
        dataset = self.lake.dataset(name)
        now = exported(dataset)
        agree(self.seen(now.values()), self.entities(*states), name)
        for key in ("entities.ftm.json", "exports/statements.csv"):
            text = dataset.folder.storage.read(key)
            assert b"nora" not in text and (name == "secret" or b"secret-" not in text)
        for entities, version in self.fetched.setdefault(name, []):
            listed = dataset.folder.storage.read_json("exports/delta.json")["versions"]
            if all(release.version in listed for release in dataset.versions() if release.version > version):
                assert follow(dataset, entities, version) == without(now, "last_seen")
        self.fetched[name] = [*self.fetched[name][-3:], (now, dataset.index()["version"])]

    def publish(self, name):
        dataset = self.lake.dataset(name)
        is_held = name == "open" and len(self.entities(self.stores[name].rows())) < self.minimum
        try:
            publish(dataset)
        except InvalidInput:
            assert is_held
        else:
            assert not is_held
            self._published(name)

    def release(self, name):
        self.publish(name)
        self.publish("all")

    def step(self):
        name = self.rng.choice(["open", "open", "more", "secret"])
        [action] = self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
        self.steps[action] += 1
        getattr(self, action)(name)
        now = [found.to_dict() for found in self.lake.dataset(name).entities()]
        agree(self.seen(now), self.entities(self.stores[name].rows()), action, name)

    def finish(self):
        for name in self.stores:
            self.release(name)
        for name in (*self.stores, "all"):
            assert (self.lake.dataset(name).verify(), self.lake.dataset(name).gc(grace_days=0)) == ([], [])


WEIGHTS = {
    "add": 4,
    "replace": 4,
    "edit": 5,
    "create": 1,
    "delete": 2,
    "undo": 3,
    "merge": 3,
    "part": 1,
    "compact": 2,
    "guard": 1,
    "purge": 0.7,
    "release": 4,
}


def series(folder, seed, steps):
    """Gives how often each step was taken."""
    model = Model(Lake(folder), random.Random(seed))
    for _ in range(steps):
        model.step()
    model.finish()
    return model.steps


if __name__ == "__main__":
    from lakehouse_assets.exports import blocks
    from lakehouse_assets.statements import amendments

    first, usual = int(sys.argv[2]) if sys.argv[2:] else 0, ranges.RANGE_BYTES
    for seed in range(first, first + int(sys.argv[1])):
        # Small inputs then take the paths of large ones: many ranges, many blocks, and deletion vectors.
        ranges.RANGE_BYTES, blocks.BLOCK_BYTES, amendments._TINY_PART_ROWS = 1024 if seed % 2 else usual, 300, 2
        with tempfile.TemporaryDirectory() as temporary:
            print(f"seed {seed}:", end=" ", flush=True)
            print(series(Path(temporary), seed, 150).total(), "steps agree")

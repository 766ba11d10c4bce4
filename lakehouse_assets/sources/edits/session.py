"""Editing with followthemoney entities, in Python."""

from typing import Self

import polars as pl
from followthemoney import EntityProxy, ValueEntity

from lakehouse_assets.entities.assembly import Entities
from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.resolver import canonical
from lakehouse_assets.sources.edits import log, merge
from lakehouse_assets.sources.edits.log import Edited
from lakehouse_assets.statements.snapshot import Snapshot
from lakehouse_assets.statements.translog import Translog


class Session:
    """The dataset as it was when the session began. As a context, it commits at the end."""

    def __init__(self, dataset: DatasetFolder, user: str | None = None) -> None:
        self.dataset, self.user = dataset.require(), user
        self.result: Edited | None = None
        self._begin()

    def _begin(self) -> None:
        self._snapshot = Snapshot([Translog(self.dataset)], canonical.judged(self.dataset).links())
        self._entities: dict[str, EntityProxy | None] = {}

    def _canonical(self, id_: str) -> str:
        return str(self._snapshot.links.canonical(pl.Series([id_]))[0])

    def get(self, id_: str) -> EntityProxy:
        """An entity whose changes the session will store."""
        id_ = self._canonical(id_)
        if id_ not in self._entities:
            self._entities |= {
                data["id"]: ValueEntity.from_dict(data) for data in Entities(self._snapshot.lookup([id_]))
            }
        if (entity := self._entities.get(id_)) is None:
            raise NotFound(f'{self.dataset.name} has no entity "{id_}": check the id.')
        return entity

    def put(self, entity: EntityProxy) -> None:
        """Make the entity with this id, new or not, exactly this."""
        if not isinstance(entity, EntityProxy):
            raise InvalidInput("`put` takes an entity: make one of a dict with `model.get_proxy`.")
        if entity.id is None:
            raise InvalidInput("The entity has no id: set one, or call `make_id`.")
        self._entities[self._canonical(entity.id)] = entity

    def delete(self, id_: str) -> None:
        self.get(id_)
        self._entities[self._canonical(id_)] = None

    def commit(self) -> Edited:
        base = merge.editable(Entities(self._snapshot.lookup(self._entities)))
        rows = [
            (id_, entity.schema.name, prop, value, None)
            for id_, entity in self._entities.items()
            if entity is not None
            for prop, value in [("id", id_), *((prop.name, value) for prop, value in entity.itervalues())]
        ]
        edited = pl.DataFrame(rows, merge.COLUMNS, orient="row")
        self.result = log.record(self.dataset, "commit", self.user, lambda now: merge.difference(now, base, edited))
        self._begin()
        return self.result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None and self._entities:
            self.commit()

"""IO managers: they commit statements and move staged files into place. Rows never pass through Dagster."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

import dagster as dg

from lakehouse_assets.exports import artifacts
from lakehouse_assets.exports.artifacts import Publication
from lakehouse_assets.exports.index import Index
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.orchestration import metadata
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.resolver.view import open_view
from lakehouse_assets.statements.batch import Batch, Written

if TYPE_CHECKING:
    import polars as pl


@dataclass
class Changes:
    """The batches of a source. They are read one by one, as the IO manager commits them."""

    batches: Iterable[Batch] = ()


@dataclass
class LakeFile:
    """A published file, not yet opened."""

    storage: Storage
    key: str

    @property
    def uri(self) -> str:
        return self.storage.locate(self.key)

    def open(self) -> BinaryIO:
        return self.storage.open(self.key)


class StatementsIO(dg.ConfigurableIOManager):
    """Commits batches to entities/statements/ and the translog. Loads the live statements lazily."""

    lake: dg.ResourceDependency[LakeResource]

    def handle_output(self, context: dg.OutputContext, obj: Changes) -> None:
        dataset, written = self.lake.dataset(context.partition_key), Written()
        for batch in obj.batches:
            from lakehouse_assets.statements.writer import commit

            written += commit(dataset, batch)
        if obj.batches:
            counts = {f"statements_{name}": count for name, count in asdict(written).items() if name != "rejected"}
            context.add_output_metadata(counts | {"path": metadata.path(dataset.storage, layout.STATEMENTS)})

    def load_input(self, context: dg.InputContext) -> "pl.LazyFrame":
        from lakehouse_assets.statements import queries

        return queries.lazy_statements(open_view(self.lake.dataset(context.asset_partition_key)).snapshot())


class FilesIO(dg.ConfigurableIOManager):
    """Replaces a published file atomically. Loads a handle to it."""

    lake: dg.ResourceDependency[LakeResource]

    def handle_output(self, context: dg.OutputContext, obj: Publication | Index) -> None:
        shown: dict[str, Any] = {"rewritten": obj.publish()}
        if isinstance(obj, Index):
            shown["path"] = metadata.path(obj.folder.storage, layout.INDEX)
        elif obj.record:
            shown |= metadata.of_file(obj.dataset.storage, obj.record)
        context.add_output_metadata(shown)

    def load_input(self, context: dg.InputContext) -> LakeFile:
        key = str(context.upstream_output and context.upstream_output.definition_metadata["file"])
        if not context.has_asset_partitions:
            return LakeFile(self.lake.folder().storage, key)
        dataset = self.lake.dataset(context.asset_partition_key)
        keys = {artifact.path: artifact.key(dataset.config().publish) for artifact in artifacts.ALL}
        return LakeFile(dataset.storage, keys.get(key, key))

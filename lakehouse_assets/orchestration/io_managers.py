"""IO managers: they commit statements and move staged files into place. Rows never pass through Dagster."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

import dagster as dg

from lakehouse_assets import entities, sources
from lakehouse_assets.entities.view import open_view
from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.orchestration import failures
from lakehouse_assets.orchestration.resources import LakeResource
from lakehouse_assets.project import Project
from lakehouse_assets.statements.head import head_of

if TYPE_CHECKING:
    import polars as pl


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
    """Commits statements under the asset's name as their origin. Loads the live ones lazily."""

    lake: dg.ResourceDependency[LakeResource]
    project: dg.ResourceDependency[Project]

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if obj is not None:
            with failures.in_a_sentence(origin := context.asset_key.path[-1]):
                if not context.has_asset_partitions:
                    raise InvalidInput(f'"{origin}" gives statements, so it needs `partitions_def=datasets`.')
                dataset, kind = self.lake.dataset(context.asset_partition_key), sources.derived.Derived
                written = (obj if isinstance(obj, kind) else kind(dataset, origin).add(obj)).commit()
                count = head_of(dataset).live.get(origin, 0)
            context.add_output_metadata({"dagster/row_count": count, **written.as_metadata()})

    def load_input(self, context: dg.InputContext) -> "pl.LazyFrame":
        dataset, name = self.lake.dataset(context.asset_partition_key), context.asset_key.path[-1]
        view = open_view(dataset)
        if name != "translog":
            stage = None if context.asset_key.path[0] == layout.SOURCES else self.project.stages.get(name)
            origins = stage.origins(self.project.run(name, dataset)) if stage else [name]
            view.translogs = [view.translogs[0].only(origins)]
        return entities.queries.lazy_statements(view.snapshot())


class FilesIO(dg.ConfigurableIOManager):
    """Replaces a published file atomically. Loads a handle to it."""

    lake: dg.ResourceDependency[LakeResource]

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if obj is not None:
            with failures.in_a_sentence(context.asset_key.to_user_string()):
                context.add_output_metadata({"rewritten": obj.publish()})

    def load_input(self, context: dg.InputContext) -> LakeFile:
        if not context.has_asset_partitions:
            return LakeFile(self.lake.folder().storage, layout.INDEX)
        dataset, (*folder, name) = self.lake.dataset(context.asset_partition_key), context.asset_key.path
        if folder == ["exports"]:
            declared = context.upstream_output and context.upstream_output.definition_metadata["file"]
            return LakeFile(dataset.storage, Published.of(dataset, name).path or str(declared))
        own = {"dataset_index": layout.INDEX, "vectors": layout.VECTORS}
        return LakeFile(dataset.storage, own.get(name, f"{layout.STAGES}/{name}"))

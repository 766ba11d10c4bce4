"""The two lists from which all else follows: the stages and the exporters, built in and from plug-ins."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.exports.formats.documents import Documents
from lakehouse_assets.exports.formats.entities import EntityLines
from lakehouse_assets.exports.formats.graph import GraphFile
from lakehouse_assets.exports.formats.statements import StatementTable
from lakehouse_assets.exports.formats.statistics import Statistics
from lakehouse_assets.exports.index import DatasetIndex
from lakehouse_assets.exports.stage import Exports
from lakehouse_assets.lake import layout, names
from lakehouse_assets.lake.config import suggestion
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.freshness import Freshness
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.search.stage import SearchIndex
from lakehouse_assets.search.vectors.stage import Vectors
from lakehouse_assets.sources.analyze.stage import Analyzed
from lakehouse_assets.sources.dropped import Dropped
from lakehouse_assets.sources.ingest.stage import Ingested, Linked
from lakehouse_assets.sources.mapping.stage import Mapped, Mappings
from lakehouse_assets.sources.observed import ArchiveStage, ResolverStage, TranslogStage
from lakehouse_assets.sources.refresh.declared import Source
from lakehouse_assets.sources.refresh.stage import Sourced, SourceStage
from lakehouse_assets.sources.run import Options, Run
from lakehouse_assets.sources.stage import IMPORTS, BuiltIn, Stage
from lakehouse_assets.sources.translation.stage import Translated

EXPORTERS = [EntityLines(), StatementTable(), Statistics(), Documents(), GraphFile()]
STAGES = [ArchiveStage(), Mappings(), Dropped(), Sourced(), Mapped(), Ingested(), Linked(), Analyzed()]
STAGES += [Translated(), TranslogStage(), ResolverStage()]
_NAME = "[a-z][a-z0-9_]{0,63}"
_TAKEN = ["catalog", "dataset_status", "delta", "deltas", "report", names.INGEST, names.ANALYZE, names.DEFAULT_ORIGIN]


def _matches(pattern: str, *values: object) -> bool:
    return all(isinstance(value, str) and re.fullmatch(pattern, value) for value in values)


def _needs(plugin: Stage | Exporter) -> dict[str, object]:
    """What it must have, and whether it has that."""
    needs: dict[str, object] = {
        "a `name` of lower-case letters, digits and underscores": _matches(_NAME, getattr(plugin, "name", None)),
        "a `version` that is text": isinstance(plugin.version, str),
    }
    if isinstance(plugin, Exporter):
        return needs | {
            "a `mime_type` such as text/csv": _matches(r"[\w.+-]+/[\w.+-]+(;.*)?", plugin.mime_type),
            "a `header` of bytes, and a `title` that is text": (type(plugin.header), type(plugin.title))
            == (bytes, str),
        }
    follows, checks = plugin.follows, plugin.checks
    return needs | {
        "a list of names in `follows`": isinstance(follows, Iterable) and _matches(".+", *follows),
        "a dict of `checks`, from names such as its own to descriptions": isinstance(checks, Mapping)
        and _matches(_NAME, *checks)
        and _matches("(?s).*", *checks.values()),
    }


def _check(stages: list[Stage], exporters: list[Exporter]) -> None:
    for kind, found in (("stage", stages), ("exporter", exporters)):
        taken = list(_TAKEN)
        for each in found:
            for need in (need for need, is_met in _needs(each).items() if not is_met):
                raise InvalidInput(f"The {kind} {type(each).__name__} needs {need}.")
            if each.name in taken:
                raise InvalidInput(f'The {kind} {type(each).__name__} needs a name that is free, unlike "{each.name}".')
            taken.append(each.name)
    taken = [layout.DELTA_INDEX, layout.DELTAS, *(key for each in EXPORTERS for key in each.all_keys)]
    for exporter in exporters[len(EXPORTERS) :]:
        if not _matches(r"exports/\w[\w.-]*", getattr(exporter, "path", None)) or {*exporter.all_keys} & {*taken}:
            raise InvalidInput(f'The exporter "{exporter.name}" needs a `path` of its own, such as exports/people.csv.')
        taken += exporter.all_keys


class Project:
    def __init__(
        self,
        stages: Iterable[Stage] = (),
        exporters: Iterable[Exporter] = (),
        sources: Mapping[str, Mapping[str, Source]] | None = None,
    ) -> None:
        """These come on top of the built-in ones. `sources` are by dataset, and then by name."""
        self.file: Path | None = None
        self.exporters = [*EXPORTERS, *exporters]
        self.exports = Exports(self.exporters)
        found = [*STAGES, self.exports, DatasetIndex(self.exporters), SearchIndex(), Vectors(), *stages]
        _check(found, self.exporters)
        self.follows = {
            stage.name: [stage.follows] if isinstance(stage.follows, str) else [*stage.follows] for stage in found
        }
        for name, earlier in self.follows.items():
            for unknown in set(earlier) - self.follows.keys():
                raise InvalidInput(
                    f'The stage "{name}" follows the unknown "{unknown}"{suggestion(unknown, self.follows)}.'
                )
        for stage in (stage for stage in found if not isinstance(stage, BuiltIn)):
            self.follows[stage.name] = list(dict.fromkeys([*IMPORTS, *self.follows[stage.name]]))
        self._order()
        # The analyzer reads the text of every stage that does not wait for it, and the exports wait for all.
        for stage in (stage for stage in found if stage.writes_statements and stage not in STAGES):
            if "translog" in (earlier_ones := self.before(stage.name)):
                raise InvalidInput(f'The stage "{stage.name}" writes statements, so it can\'t follow the translog.')
            self.follows["translog" if "analyzed" in earlier_ones else "analyzed"].append(stage.name)
        by_name = {stage.name: stage for stage in found}
        self.stages = {name: by_name[name] for name in self._order()}
        self.sources: dict[str, SourceStage] = {}
        """They are apart from `stages`, since no build and nothing in a lake may start them."""
        for name in dict.fromkeys(name for declared in (sources or {}).values() for name in declared):
            own = {names.check_dataset(key): each[name] for key, each in (sources or {}).items() if name in each}
            stage = SourceStage(self.check_source(name), own)
            if stage.name in self.stages or any(stage.name == other.name for other in self.sources.values()):
                raise InvalidInput(f'The source "{name}" is named too much like another, or like a stage: rename it.')
            self.sources[name] = stage

    def check_source(self, name: str) -> str:
        if any(name == stage.origin and not isinstance(stage, BuiltIn) for stage in self.stages.values()):
            raise InvalidInput(f'The source "{name}" would share its origin with the stage of that name: rename one.')
        return names.check_source(name)

    def sources_of(self, dataset: str) -> dict[str, SourceStage]:
        return {name: stage for name, stage in self.sources.items() if dataset in stage.declared}

    def source_run(self, stage: SourceStage, dataset: DatasetFolder, options: Options | None = None) -> Run:
        return Run({**self.stages, stage.name: stage}, stage.name, [], dataset, options or Options())

    def _order(self) -> list[str]:
        try:
            return list(TopologicalSorter(self.follows).static_order())
        except CycleError as error:
            raise InvalidInput(f"These stages follow each other in a circle: {', '.join(error.args[1])}.") from None

    def before(self, name: str) -> set[str]:
        """The stages that this one follows, directly or not."""
        return set(self.follows[name]).union(*map(self.before, self.follows[name]))

    def run(self, name: str, dataset: DatasetFolder, options: Options | None = None) -> Run:
        return Run(self.stages, name, self.before(name), dataset, options or Options())

    def runs(self, dataset: DatasetFolder) -> Iterator[Run]:
        return (self.run(name, dataset) for name in self.stages)

    @contextmanager
    def locked(self, dataset: DatasetFolder) -> Iterator[Lease]:
        """Keeps out every writer and every build. Gives the dataset's own lock."""
        with ExitStack() as locks:
            for name in dict.fromkeys(filter(None, [*(stage.lock for stage in self.stages.values()), layout.ARCHIVE])):
                locks.enter_context(dataset.lock(name))
            yield locks.enter_context(dataset.lock())

    def failed_sources(self, dataset: str, freshness: Freshness) -> list[str]:
        return list(filter(None, (freshness[stage.name].fault for stage in self.sources_of(dataset).values())))

    def problems(self, dataset: str, freshness: Freshness) -> list[str]:
        """What the last builds of a dataset, and the last refreshes of its sources, found wrong."""
        found = filter(None, (freshness[name].error or freshness[name].fault for name in self.stages))
        return list(dict.fromkeys([*found, *self.failed_sources(dataset, freshness)]))

    def is_published(self, dataset: DatasetFolder, last: str = "dataset_index") -> bool:
        """Whether this stage, and all before it, hold every change."""
        frozen = dataset.lake.dataset(dataset.name).frozen()
        return not any(self.run(name, frozen).is_stale for name in [last, *self.before(last)])

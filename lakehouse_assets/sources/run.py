"""One stage at work on one dataset: what it may read, whether it is stale, and noting what it has built."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lakehouse_assets import entities, sources, statements
from lakehouse_assets.errors import InvalidInput, plugin_errors
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.freshness import Built, Freshness
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint
from lakehouse_assets.sources.stage import IMPORTS, BuiltIn, Check, Stage
from lakehouse_assets.statements.batch import Batch, Written
from lakehouse_assets.statements.head import head_of
from lakehouse_assets.statements.translog import Translog

if TYPE_CHECKING:
    import polars as pl
    from followthemoney import ValueEntity


@dataclass(frozen=True)
class Options:
    force: bool = False
    retry_failed: bool = False
    verify: bool = False
    allow_shrink: bool = False


class Run:
    def __init__(
        self, stages: Mapping[str, Stage], name: str, before: Collection[str], dataset: DatasetFolder, options: Options
    ) -> None:
        """Of all `stages`, the one with this name runs, and follows those `before`."""
        self.stage, self.dataset, self.options = stages[name], dataset, options
        self._stages, self._before, stage = stages, sorted(before), stages[name]
        self.freshness = Freshness(dataset.storage)
        self.last = self.freshness[stage.name]
        self.lease, self.written = dataset.lock(stage.lock), Written()
        self.result: Any = None
        self.code_version = stage.version
        """What the record is to name. A stage that can't redo its work yet sets the earlier one."""

    @cached_property
    def storage(self) -> Storage:
        """A folder in the dataset for the stage's own files."""
        return self.dataset.storage.sub(f"{layout.STAGES}/{self.stage.name}")

    def _unread(self, origins: Mapping[str, str]) -> set[str]:
        """The origins of the stages that this one does not follow, even of one whose plug-in is not loaded now."""
        others = (self._stages[name] for name in self._stages.keys() - {*self._before, *IMPORTS})
        later = (name for name, built in self.freshness.items() if self.stage.name in built.follows.split())
        absent = (name for name in later if name not in self._stages and name in origins)
        left = (name for name in absent if self.freshness[name].output == fingerprint(origins[name]))
        return {*left, *(origin for stage in others for origin in stage.origins(self))}

    def readable(self) -> dict[str, str]:
        """The origins that the stage reads, each with its fingerprint."""
        unread = self._unread(origins := head_of(self.dataset).origins)
        return {name: value for name, value in origins.items() if name not in unread}

    def followed(self) -> list[tuple[str, str]]:
        """Stands for the files of the stages that this one follows."""
        records = (self.freshness[name] for name in self._before if not self._stages[name].writes_statements)
        return [(built.inputs, built.output) for built in records]

    def translog(self, *, with_own: bool = False) -> Translog:
        log, unread = Translog(self.dataset), self._unread(head_of(self.dataset).origins)
        return log.only(set(log.origins) - unread | ({self.stage.origin or ""} if with_own else set()))

    def statements(self) -> "pl.LazyFrame":
        """The live statements, without this stage's own and the unread. Judgements do not apply yet."""
        return entities.queries.lazy_statements(sources.derived.Readable([self.translog()]))

    def entities(self, schema: str | None = None) -> Iterator["ValueEntity"]:
        """The same as entities, of this schema and its descendants."""
        return entities.queries.entities(sources.derived.Readable([self.translog()]), schema)

    def count(self) -> int:
        """The live statements under the stage's origins."""
        origins = set(self.stage.origins(self))
        return sum(count for origin, count in head_of(self.dataset).live.items() if origin in origins) if origins else 0

    def blamed(self) -> AbstractContextManager[None]:
        return plugin_errors(f'The stage "{self.stage.name}"', self.stage)

    def _digest(self, inputs: object) -> str:
        return fingerprint(self.stage.version, inputs)

    @cached_property
    def inputs(self) -> str:
        with self.blamed():
            return self._digest(self.stage.fingerprint(self))

    def settle(self, inputs: object) -> None:
        """For work that changes its own input: the fingerprint that is to count as built."""
        self.inputs = self._digest(inputs)

    def _output(self) -> str:
        return "" if (output := self.stage.output(self)) is None else fingerprint(output)

    @cached_property
    def is_intact(self) -> bool:
        """Whether the result is as the last run left it."""
        return self.last.output == self._output()

    @cached_property
    def is_stale(self) -> bool:
        return self.last.inputs != self.inputs or not self.is_intact

    @cached_property
    def is_outdated(self) -> bool:
        """Whether another version of the code made what is there."""
        is_other = self.last.code_version != self.stage.version
        return is_other and (
            self.last != Built() or not head_of(self.dataset).origins.keys().isdisjoint(self.stage.origins(self))
        )

    def note(self, **changes: str) -> None:
        self.freshness.note(self.stage.name, **changes)

    def commit(self, batches: Iterable[Batch]) -> None:
        """For long work, of which a crash is to lose only the last portion."""
        for batch in batches:
            self.written += statements.writer.commit(self.dataset, batch)

    @contextmanager
    def building(self, *, is_whole: bool = True) -> Iterator[Any]:
        """Gives the result, if any, and counts the stage as fresh once the block has stored that."""
        stage = self.stage
        with ExitStack() as locks:
            if self.is_stale:
                self.note(code_version=self.last.code_version if self.is_outdated else stage.version, inputs="")
            if has_work := stage.has_work(self):
                if stage.lock:
                    locks.enter_context(self.lease)
                with self.blamed():
                    self.result = stage.build(self)
            yield self.result
            if is_whole:
                output = self._output() if has_work or self.is_stale else self.last.output
                follows = "" if isinstance(stage, BuiltIn) else " ".join(self._before)
                self.note(code_version=self.code_version, inputs=self.inputs, output=output, follows=follows, error="")

    def evaluate(self) -> list[Check]:
        with self.blamed():
            given = {check.name: check for check in self.stage.evaluate(self)}
            for name in given.keys() - self.stage.checks.keys():
                raise InvalidInput(f'It gives the check "{name}", which is not among its `checks`.')
        checks = [*given.values(), *(Check(name, [], "") for name in self.stage.checks if name not in given)]
        self.note(fault=" ".join(check.summary for check in checks if check.is_error and check.failures))
        return checks

    @cached_property
    def _prepared(self) -> Storage:
        return self.dataset.storage.sub(f"{layout.TASKS}/{self.stage.name}")

    def prepare(self, task: Any) -> None:
        """On a cluster's worker: do one task, and leave what it gives for `gather`."""
        with self.blamed():
            given = self.stage.work(self, task)
            if type(self.stage).build is Stage.build:
                with sources.derived.as_input(given, self.stage.name).stream as stream:
                    self._prepared.write(fingerprint(self.inputs, task), stream.read())

    def gather(self) -> "sources.derived.Derived | None":
        """What all tasks give. Those that no worker has done are done here."""
        ready, name = set(self._prepared.keys("")), self.stage.name
        derived = sources.derived.Derived(self.dataset, name)
        if self.stage.writes_statements and derived.shares_origin():
            raise InvalidInput(f'Statements were imported under the origin "{name}": give the stage another name.')
        for task in self.stage.plan(self):
            key = fingerprint(self.inputs, task)
            given = self._prepared.read(key) if key in ready else self.stage.work(self, task)
            derived.add(given, is_allowed=self.stage.writes_statements)
        self._prepared.delete(ready)
        return derived if self.stage.writes_statements else None

"""A stage is one step of a dataset's build. Each becomes an asset, and what else it gets follows from this class."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lakehouse_assets.statements.head import head_of

if TYPE_CHECKING:
    from lakehouse_assets.sources.run import Run

IMPORTS = ("dropped", "sourced")
"""These stages may share an import's origin, so every stage reads theirs as it reads the imports."""


@dataclass
class Check:
    """It passes unless there are examples of what is wrong, or a `count` of such cases."""

    name: str
    examples: Sequence[Any]
    summary: str
    count: int | None = None
    is_error: bool = False
    """An error marks the dataset as failed until it is mended. Anything else is a warning."""

    @property
    def failures(self) -> int:
        return len(self.examples) if self.count is None else self.count


class Stage:
    """The least that a subclass has is a `name` and `work`. Its docstring describes it in the UI."""

    name: str
    version = "1"
    """Change this with the code, and all that the stage has made is made again."""
    follows: Sequence[str] = ("dropped", "mapped", "ingested")
    writes_statements = True
    checks: Mapping[str, str] = {}
    """The name and description of each `Check` that `evaluate` gives."""
    kinds: Collection[str] = ("parquet",)
    sensor = "statement_changes"
    is_distributed = True
    """Whether a cluster's workers share its tasks."""
    reads_loose_files = False
    """Such a file may be half written, so the sensor waits until it looks the same twice."""

    @property
    def asset(self) -> str:
        return f"statements/{self.name}" if self.writes_statements else f"stages/{self.name}"

    @property
    def origin(self) -> str | None:
        return self.name if self.writes_statements else None

    @property
    def lock(self) -> str | None:
        return f"stage-{self.name}"

    def fingerprint(self, run: "Run") -> object:
        """Plain data that changes whenever the input does. Sensors ask every few seconds, so it must be cheap."""
        return run.readable(), run.followed()

    def plan(self, run: "Run") -> Iterable[Any]:
        """The work as tasks of plain data, which may be done in any order and on any machine."""
        return [None]

    def work(self, run: "Run", task: Any) -> Any:
        """Give entities, statements or a DataFrame of statements. What all tasks give replaces the last result."""
        raise NotImplementedError("it has no method `work`")

    def erase(self, run: "Run", ids: Sequence[str]) -> None:
        """Remove what the stage keeps about entities that are purged. Their statements are gone already."""
        run.storage.delete(run.storage.keys(""))

    def describe(self, run: "Run") -> dict[str, Any]:
        """What the UI shows, taken from the lake: it is also asked for when another process did the work."""
        return {}

    def evaluate(self, run: "Run") -> Iterable[Check]:
        return []

    def origins(self, run: "Run") -> Collection[str]:
        return [self.origin] if self.origin else []

    def output(self, run: "Run") -> object:
        """Plain data that changes if the result is touched by anything else, or None if nothing tells."""
        return head_of(run.dataset).origins.get(self.origin) if self.origin else None

    def has_work(self, run: "Run") -> bool:
        return run.is_stale or run.options.force

    def looks_elsewhere(self, run: "Run") -> bool:
        """Whether a run may find something new although the stage is fresh and no file of the dataset has changed."""
        return bool(self.checks) or type(self).has_work is not Stage.has_work

    def build(self, run: "Run") -> object:
        """Do all tasks, and give what the IO manager is to store."""
        return run.gather()


class BuiltIn(Stage):
    """Without the defaults that suit a user's stage: it has no origin, lock or tasks unless it says so."""

    follows: Sequence[str] = ()
    writes_statements = is_distributed = False
    origin: str | None = None
    lock: str | None = None
    tag: str | None = None
    """Where it keeps what it has to tell of its last run. If that is lost, it runs again."""

    @property
    def asset(self) -> str:
        return super().asset if self.writes_statements else self.name

    def fingerprint(self, run: "Run") -> object:
        return run.readable()

    def output(self, run: "Run") -> object:
        found = super().output(run), self.tag and run.dataset.tags.get(self.tag)
        return found if any(found) else None

    def erase(self, run: "Run", ids: Sequence[str]) -> None:
        pass

    def looks_elsewhere(self, run: "Run") -> bool:
        return False

    def build(self, run: "Run") -> object:
        return None

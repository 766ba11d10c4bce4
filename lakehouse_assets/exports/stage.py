"""The stage that sweeps over the entities once for all exporters, and releases a version."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from typing import Any

from lakehouse_assets import exports
from lakehouse_assets.exports import assertions, holds, index, plan
from lakehouse_assets.exports.counts import Counts
from lakehouse_assets.exports.exporter import Exporter
from lakehouse_assets.exports.plan import Plan
from lakehouse_assets.exports.publish import Build
from lakehouse_assets.exports.staging import Publication
from lakehouse_assets.lake import judgement_files, layout, members, visibility
from lakehouse_assets.lake.config import DatasetConfig
from lakehouse_assets.lake.published import LastSweep, Published
from lakehouse_assets.lake.releases import Releases
from lakehouse_assets.sources.run import Run
from lakehouse_assets.sources.stage import BuiltIn, Check
from lakehouse_assets.statements.head import head_of

DELTAS = "exports/deltas"
_FINDINGS = {
    "schema_conflicts": "entities have schemata that can't merge, and are exported under the one with most statements",
    "dangling_references": "references lead to no entity of this dataset",
    "wrong_range_references": "references lead to an entity of a schema that the property doesn't allow",
    "self_references": "references lead back to where they start",
    "shared_ids": "ids stand for unlike entities in two children, and are exported as one",
}


class _Absent(Exporter):
    """Stands for an exporter whose plug-in is not loaded. Its file would go stale, and so is removed."""

    def __init__(self, name: str, file: Published) -> None:
        self.name, self.path, self.is_summary = name, file.path, True

    def is_wanted(self, config: DatasetConfig) -> bool:
        return False


class Exports(BuiltIn):
    """What each version added, changed and removed, for yente and search indexes."""

    name, asset, follows, version = "exports", "exports/entities", ["translog", "resolver"], str(plan.VERSION)
    lock, is_distributed = "publish", True
    checks = {
        "minimums": "The minimums in config.yml hold. If not, nothing is published.",
        "maximums": "The maximums in config.yml hold.",
        "replaced_files": "No delta was lost, and no file had to be set aside or removed.",
        **{name: f"No {finding}." for name, finding in _FINDINGS.items()},
    }

    def __init__(self, exporters: Sequence[Exporter]) -> None:
        self.exporters = exporters

    def fingerprint(self, run: Run) -> object:
        dataset, config, files = run.dataset, run.dataset.config(), judgement_files.of(run.dataset)
        wanted = {each.name: (each.key(config), each.version) for each in self.exporters if each.applies(config)}
        private = visibility.private_others(dataset, has_judgements=bool(files))
        return head_of(dataset)[:2], members.released(dataset), judgement_files.fingerprint_of(files), private, wanted

    def has_work(self, run: Run) -> bool:
        """Each build looks for damage."""
        return True

    def looks_elsewhere(self, run: Run) -> bool:
        return bool(members.children(run.dataset))

    def plan(self, run: Run) -> Iterable[Any]:
        return exports.distributed.plan(Plan(run.dataset, self.exporters, run.options.force))

    def work(self, run: Run, task: Any) -> None:
        exports.distributed.work(Plan(run.dataset, self.exporters, run.options.force), task)

    def publications(self, run: Run, selected: Sequence[Exporter]) -> Iterator[Publication]:
        """Call this within `run.building`, and publish each before the next is asked for."""
        dataset, names = run.dataset, [exporter.name for exporter in self.exporters]
        index.check_metadata(dataset)
        absent = [_Absent(name, file) for name, file in Published.all(dataset).items() if name not in names]
        with closing(Build(Plan(dataset, [*selected, *absent], run.options.force), run.lease)) as build:
            run.result = build
            build.require_publishable(self.exporters)
            release = build.release()
            for gone in absent:
                build.publication(gone, release).publish()
                build.notes.append(f'{gone.path} was removed, since no project brings the exporter "{gone.name}".')
            for exporter in selected:
                yield (publication := build.publication(exporter, release))
                run.freshness.note(exporter.asset, **asdict(build.plan.built(exporter, publication.file)))

    def describe(self, run: Run) -> dict[str, Any]:
        """The latest delta."""
        release = Releases(run.dataset.storage).all[-1]
        return {"version": release.version, **release.changes, "path": layout.delta(release.version)}

    def describe_file(self, run: Run, file: Published) -> dict[str, Any]:
        if not file:
            return {"off": "in config.yml"}
        counts = {"entities": file.entity_count, "statements": self._counts(run).statement_count}
        shown = {"version": file.version, **counts, "path": file.path, "bytes": file.size, "sha1": file.checksum}
        return shown | ({"preview": file.rows} if file.rows else {})

    def _counts(self, run: Run) -> Counts:
        return run.result.counts if run.result else Counts.from_dict(LastSweep.of(run.dataset).tally)

    def evaluate(self, run: Run) -> Iterable[Check]:
        dataset, counts, notes = run.dataset, self._counts(run), run.result.notes if run.result else []
        holding, waived = holds.minimums(dataset, Releases(dataset.storage).latest, counts)
        low = list(map(str, holding or waived))
        yield Check(
            "minimums", low, "; ".join(low[:3]) + ("." if holding else ", since a purge."), is_error=bool(holding)
        )
        yield Check("replaced_files", notes, " ".join(notes[:3]))
        high = list(
            map(str, assertions.broken(dataset.config().assertions.max, counts, dataset.label, is_minimum=False))
        )
        yield Check("maximums", high, "; ".join(high[:3]) + ".")
        for name, finding in _FINDINGS.items():
            count, examples = counts["findings"][name], counts.examples.get(name, [])
            if name == "schema_conflicts" and examples:
                examples = [examples[0] | {"files": exports.conflicts.files(dataset, examples[0]["id"])}, *examples[1:]]
            first = ", ".join(f"{key} {value}" for key, value in examples[0].items() if value) if examples else ""
            yield Check(name, examples, f"{count:,} {finding}. The first: {first}.", count)

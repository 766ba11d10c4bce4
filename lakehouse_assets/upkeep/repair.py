"""Going on without what is damaged, where no backup has it. Nothing is deleted, and nothing is published."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from uuid import uuid4

import polars as pl
from deltalake import DeltaTable

from lakehouse_assets import clock
from lakehouse_assets.errors import Damaged, InvalidInput
from lakehouse_assets.exports.integrity import Inspection
from lakehouse_assets.lake import drops, jobs, judgement_files, layout, names, visibility
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.lake.published import Published
from lakehouse_assets.lake.releases import REPORT_TAG, Release, Releases
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.progress import counted
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.statements import inventory, opening, writer
from lakehouse_assets.statements.batch import Batch
from lakehouse_assets.statements.commits import added_by, new_start, parts_of
from lakehouse_assets.statements.files import LOG, Files
from lakehouse_assets.statements.parts import Part, checksum_of
from lakehouse_assets.statements.spool import Spool
from lakehouse_assets.statements.translog import numbered

_STATEMENT = ["file", "row", "source"]


@dataclass
class Repaired:
    faults: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    """A sentence on each thing that the dataset goes on without, and on how to put it back."""


def _readable_parts(storage: Storage, bad: set[str]) -> tuple[int, list[Part]]:
    """The last version that whole files of the log lead to, with its parts."""
    whole = set()
    for version, key in numbered(storage.keys(layout.DELTA_LOG)):
        with suppress(Damaged):
            if key.endswith(".json"):
                added_by(storage, version)
            whole |= {key} - bad
    starts = [(version, key) for version, key in numbered(whole) if "checkpoint" in key or version == 0]
    for start, first in reversed(starts):
        last = start
        while layout.translog_commit(last + 1) in whole:
            last += 1
        with Scratch() as scratch, suppress(Exception):
            (log := scratch.path / "_delta_log").mkdir()
            for key in whole & {first, *map(layout.translog_commit, range(start, last + 1))}:
                (log / key.rpartition("/")[2]).write_bytes(storage.read(key) or b"")
            return last, parts_of(DeltaTable(scratch.path))
    return -1, []


def _without_lost_vectors(files: Files, parts: list[Part], bad: set[str]) -> dict[Part, pl.DataFrame]:
    """The rows that count, of the parts whose deletion vectors are lost, as far as that can be proved.

    Each row that a vector took out goes on in another part. If just that many rows have a twin elsewhere, it is those.
    """
    lost = [part for part in parts if part.vector and part.vector.key in bad]
    readable = {part: replace(part, vector=None) if part in lost else part for part in parts}
    found: dict[Part, pl.DataFrame] = {}
    for part in sorted(lost, key=lambda part: -part.stored_rows):
        with suppress(Damaged):
            rows = files.log([readable[part]], list(LOG))
            is_near = pl.col("entity_id").is_in(rows["entity_id"].unique().implode())
            for other in (other for other in parts if other.origin == part.origin and other != part):
                twins = found[other] if other in found else files.log([readable[other]], _STATEMENT, where=is_near)
                rows = rows.join(twins, on=_STATEMENT, how="anti", maintain_order="left")
            found |= {part: rows} if len(rows) == part.rows else {}
    return found


class _Repair:
    def __init__(self, dataset: DatasetFolder, faults: set[str], *, dry_run: bool) -> None:
        self.dataset, self.storage, self.dry_run = dataset, dataset.storage, dry_run
        self.faults, self.losses = faults, list[str]()
        self.bad = {path.removeprefix(f"{dataset.name}/") for path in faults if path.startswith(f"{dataset.name}/")}
        self.aside = f"{layout.DAMAGED}/{clock.now():%Y%m%dT%H%M%S}"

    def _keep_copy(self, storage: Storage, key: str) -> None:
        if content := storage.read(key):
            storage.write(f"{self.aside}/{key}", content)

    def releases(self) -> None:
        self.losses.append(
            "The list of versions is lost: `--at` reaches none of them, and consumers load the full export."
        )
        if self.dry_run:
            return
        # The next version must be above every one that a consumer has seen.
        version = Published.of(self.dataset).version or f"{clock.now():%Y%m%d%H%M%S}-aaa"
        with suppress(Damaged):
            version = max(version, (visibility.published_index(self.dataset) or {}).get("version", ""))
        self._keep_copy(self.storage, layout.RELEASES)
        self.storage.delete([layout.tag(REPORT_TAG), layout.RELEASES])
        releases = Releases(self.storage)
        releases.all.append(Release(version, "", {}, "", has_delta=False, voided_by="repair"))
        releases.save()

    def hold(self, dataset: DatasetFolder) -> None:
        """Or the sensors would publish the loss before anyone could put it back."""
        releases = Releases(dataset.storage)
        if releases.latest and not self.dry_run:
            releases.latest.voided_by = "repair"
            releases.save()

    def judgements(self, store: judgement_files.JudgementStore, keys: list[str]) -> None:
        self.losses += [f"The judgements of {key} are lost: decide again, or load a dump." for key in keys]
        if not self.dry_run:
            with store.lock():
                files = [key for key in keys if key.endswith(".ijson")]
                for key in files:
                    self._keep_copy(store.storage, key)
                store.rewrite(dict.fromkeys(files, b""))

    def erased(self) -> None:
        self.losses.append("The record of what was purged is lost, so a source may bring that back: purge it again.")
        if not self.dry_run:
            self._keep_copy(self.storage, layout.ERASED)
            manifest = Manifest(self.storage, "statements")
            if manifest.exists:
                manifest.forget([layout.ERASED])
                opening.save(manifest)
            self.storage.delete([layout.ERASED])

    def _whole_rows(self, manifest: Manifest, part: Part, rows: pl.DataFrame | None) -> pl.DataFrame:
        files, whole = Files(self.storage, manifest), []
        with suppress(Damaged):
            if part.key not in manifest.files:
                inventory.check_statements(manifest, part)
            rows = files.log([part], list(LOG)) if rows is None else rows
            for (file,), own in rows.partition_by("file", as_dict=True).items():
                with suppress(Damaged):
                    files.content(own, ["prop"])
                    whole.append(file)
            return rows.filter(pl.col("file").is_in(whole))
        return pl.DataFrame(schema=LOG)

    def store(self) -> None:
        storage, manifest = self.storage, Manifest(self.storage, "statements")
        log = numbered({*storage.keys(layout.DELTA_LOG), *manifest.files, *self.bad})
        head = max((version for version, _ in log), default=0)
        version, parts = _readable_parts(storage, self.bad)
        if version < head:
            which = f"The commits after version {version}" if version > 0 else "All commits"
            self.losses.append(f"{which} of the translog are lost: repeat their imports and edits.")
        files, kept, lost = Files(storage, manifest), [], dict[str, int]()
        recovered = _without_lost_vectors(files, parts, self.bad)
        for part in parts:
            rows = self._whole_rows(manifest, part, recovered.get(part))
            if len(rows) < part.rows:
                lost[part.origin] = lost.get(part.origin, 0) + part.rows - len(rows)
            # The rows that a vector takes out may name a file that is lost, so such a part is written anew.
            elif not part.vector:
                kept.append(part)
                continue
            kept += [files.write_part(part.origin, rows)] if len(rows) and not self.dry_run else []
        for origin, count in sorted(lost.items()):
            is_derived = origin in names.DERIVED or origin.startswith(names.MAPPING_PREFIX)
            is_derived |= origin in editions.sources(self.dataset)
            remedy = "`make --force` writes them again" if is_derived else "import or edit them again"
            self.losses.append(f'The origin "{origin}" loses {counted(count, "statement")}: {remedy}.')
        self.losses.append("`--at` no longer reaches the time before the repair.")
        if not self.dry_run:
            if names.INGEST in lost:
                # Half a document would pass for one that was read.
                kept = [part for part in kept if part.origin != names.INGEST]
            self._restart(manifest, head + 1, kept)

    def _restart(self, manifest: Manifest, version: int, parts: list[Part]) -> None:
        """Start the log anew from a checkpoint, above every version that it had, and set all other files aside."""
        storage, own = self.storage, drops.OwnNames(manifest)
        statements = inventory.statement_files(manifest, [part.key for part in parts])
        log = [layout.translog_commit(version), layout.translog_checkpoint(version)]
        storage.delete([layout.LAST_CHECKPOINT])
        for key, content in reversed(list(zip(log, new_start(parts), strict=True))):
            storage.write(key, content)
        listed = inventory.listing(storage)
        needed = {
            *log,
            *(part.key for part in parts),
            *statements,
            *map(layout.in_history, statements),
        } & listed.keys()
        manifest.forget(manifest.files.keys() - needed - {layout.ERASED})
        for key in needed - manifest.files.keys():
            manifest.record(key)
        prefixes = {*manifest.notes.get("prefixes", []), *filter(None, map(drops.prefix_of, statements))}
        manifest.notes = {
            "names": manifest.notes.get("names", [self.dataset.name]),
            "version": version,
            "checksum": checksum_of(parts),
            "prefixes": [*sorted(prefixes), uuid4().hex[:8]],
        }
        for key in sorted(listed.keys() - needed):
            if key in own or key.startswith(layout.TRANSLOG):
                storage.move(key, f"{self.aside}/{key}")
        opening.save(manifest)

    def run(self) -> None:
        dataset, bad = self.dataset, self.bad
        if layout.RELEASES in bad:
            self.releases()
        else:
            self.hold(dataset)
        for store in judgement_files.stores(dataset):
            paths = bad if store.storage is dataset.storage else self.faults
            if keys := sorted(path for path in paths if path.startswith(layout.JUDGEMENTS)):
                for name in set(dataset.lake.names()) - {dataset.name} if paths is not bad else []:
                    self.hold(dataset.lake.dataset(name))
                self.judgements(store, keys)
        if layout.ERASED in bad:
            self.erased()
        if any(key.startswith((layout.TRANSLOG, layout.STATEMENTS, layout.HISTORY)) for key in bad):
            self.store()


def repair(dataset: DatasetFolder, *, dry_run: bool = False) -> Repaired:
    if not dry_run:
        with suppress(Damaged):
            opening.prepare(dataset.require().create(), thorough=True)
    with dataset.require().lock("publish"), dataset.lock():
        faults = Inspection(dataset, thorough=True).faults
        spare = {f"{dataset.name}/{key}" for key in inventory.spare(Manifest(dataset.storage, "statements"))}
        if configs := [path for path in faults if path.rpartition("/")[2] == layout.CONFIG]:
            raise InvalidInput(
                f"{configs[0]} {faults[configs[0]]}, and only you know what it should say: write it again."
            )
        if not faults.keys() - spare:
            return Repaired()
        work = _Repair(dataset, set(faults), dry_run=dry_run)
        work.run()
    if not dry_run:
        # What a lost edit kept out comes back, and corrections of what was lost no longer show.
        writer.commit(dataset, Batch("repair", "repair", Spool(), [], enforce_all=True))
        jobs.record(dataset.storage, "repair", faults=sorted(faults))
    return Repaired([f"{path} {cause}." for path, cause in sorted(faults.items())], work.losses)

"""Opening the store to write to it: its manifest is brought up to date, and a copied folder takes on its new name."""

from uuid import uuid4

from lakehouse_assets import statements
from lakehouse_assets.errors import Conflict
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.statements import inventory
from lakehouse_assets.statements.translog import Translog, log_faults


def save(manifest: Manifest) -> None:
    if not manifest.save():
        raise Conflict(f"Another process wrote to {manifest.storage.uri} first: run this again.")


def _rename(translog: Translog, lease: Lease) -> None:
    """A statement's id is made from its dataset's name, so without this every re-import would add it again."""
    manifest, name = translog.manifest, translog.dataset.name
    # The original goes on with the prefix that the copy has inherited.
    manifest.notes["prefixes"].append(uuid4().hex[:8])
    save(manifest)
    statements.rewrite.rename(translog, lease, manifest.notes["names"][-1])
    manifest.notes["names"].append(name)
    save(manifest)


def for_writing(dataset: DatasetFolder, lease: Lease) -> Translog:
    """The latest version. `lease` is the dataset's lock."""
    translog = Translog(dataset)
    if inventory.is_behind(translog):
        inventory.catch_up(translog)
        save(translog.manifest)
    if translog.manifest.notes["names"][-1] == dataset.name:
        return translog
    _rename(translog, lease)
    return Translog(dataset)


def prepare(dataset: DatasetFolder, *, thorough: bool = False) -> None:
    """The same before a build, which takes the lock only if there is something to do. Damaged checkpoints go."""
    storage, manifest = dataset.storage, Manifest(dataset.storage, "statements")
    is_current = (
        manifest.exists
        and manifest.notes["names"][-1] == dataset.name
        and not storage.stat(layout.translog_commit(manifest.notes["version"] + 1))
    )
    if is_current and not log_faults(manifest, inventory.spare(manifest), thorough=thorough):
        return
    with dataset.lock() as lease:
        manifest = Manifest(storage, "statements")
        if damaged := log_faults(manifest, inventory.spare(manifest), thorough=thorough):
            storage.delete([layout.LAST_CHECKPOINT, *damaged])
            manifest.forget([layout.LAST_CHECKPOINT, *damaged])
            save(manifest)
        for_writing(dataset, lease)


def first_name(dataset: DatasetFolder) -> str:
    """The name under which the dataset was started, which ids that are made from its name keep."""
    return str(Manifest(dataset.storage, "statements").notes.get("names", [dataset.name])[0])

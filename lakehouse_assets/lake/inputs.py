"""What a dataset's exports are made from: its translog, its children's, and the judgements."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.storage import Storage
from lakehouse_assets.lake.tags import fingerprint

JUDGEMENT_STAMP = "%Y%m%dT%H%M%S%f"


@dataclass(frozen=True)
class JudgementFile:
    storage: Storage
    key: str
    stamp: str

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def recorded(self) -> datetime:
        return datetime.strptime(self.name.partition(".")[0], JUDGEMENT_STAMP)


def judgement_stores(dataset: DatasetFolder) -> list[Storage]:
    """Where judgements are read from. New ones go to the last."""
    return [dataset.storage, dataset.lake.storage] if dataset.lake.config().shared_judgements else [dataset.storage]


def judgement_files(dataset: DatasetFolder) -> list[JudgementFile]:
    """In the order in which they were recorded."""
    found = [
        JudgementFile(storage, entry.key, str(entry.size))
        for storage in judgement_stores(dataset)
        for entry in storage.entries(layout.JUDGEMENTS)
        if entry.key.endswith(".ijson")
    ]
    return sorted(found, key=lambda file: file.name)


def judgements_fingerprint(files: Sequence[JudgementFile]) -> str:
    return fingerprint([(file.name, file.stamp) for file in files])


def children(dataset: DatasetFolder) -> list[str]:
    metadata = dataset.config().metadata
    given = [metadata.get(key) or [] for key in ("children", "datasets", "scopes")]
    if not all(isinstance(names, list) for names in given):
        raise InvalidInput(f"{dataset.label}: `children` must be a list of dataset names.")
    return sorted({str(name) for names in given for name in names})


def members(dataset: DatasetFolder) -> list[DatasetFolder]:
    """The dataset itself and, if it is a collection, every dataset below it."""
    found, waiting = {dataset.name: dataset}, [dataset]
    while waiting:
        parent = waiting.pop()
        for name in children(parent):
            child = dataset.lake.dataset(name)
            if not child.exists():
                raise InvalidInput(f'{parent.label}: the child "{name}" is not in this lake: import it or remove it.')
            if dataset.config().publish.catalog and not child.config().publish.catalog:
                raise InvalidInput(
                    f'{parent.label}: the child "{name}" is kept out of the catalog, but "{dataset.name}" would '
                    "publish its entities: remove the child, or set `publish: {catalog: false}` here too."
                )
            if name not in found:
                found[name] = child
                waiting.append(child)
    return list(found.values())

"""The one record of what is up to date: for each stage and each export, what it was last built from."""

from dataclasses import asdict, dataclass, replace

from lakehouse_assets.lake import layout, sealed
from lakehouse_assets.lake.storage import Storage

KEY = layout.tag("freshness")


@dataclass(frozen=True)
class Built:
    code_version: str = "1"
    inputs: str = ""
    """Their fingerprint from before the work. It is empty while the work is under way."""
    output: str = ""
    """The fingerprint of what the work left, by which a change or a loss of that is noticed."""
    follows: str = ""
    """For a plug-in's stage, the names of those before it. They keep off its statements while it is not loaded."""
    error: str = ""
    """Why the last attempt stopped."""
    fault: str = ""
    """What is wrong although the work came to its end, such as one broken mapping among several."""
    warnings: str = ""
    """Of a whole `make`, which gives them again while nothing changes."""


class Freshness(dict[str, Built]):
    """Of a dataset or of the lake. Whatever it lacks, as after damage, is built again."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self._content = storage, storage.read(KEY)
        super().__init__({name: Built(**fields) for name, fields in sealed.loads(self._content).items()})

    def __missing__(self, name: str) -> Built:
        return Built()

    def note(self, name: str, **changes: str) -> None:
        """Change some fields of one entry, whatever other processes note meanwhile."""
        if replace(self[name], **changes) != self[name]:
            self[name], stored = replace(self[name], **changes), self
            while True:
                entries = stored | {name: replace(stored[name], **changes)}
                content = sealed.dumps({key: asdict(built) for key, built in entries.items()})
                if self.storage.swap(KEY, stored._content, content):
                    break
                stored = Freshness(self.storage)
            self.update(entries)
            self._content = content

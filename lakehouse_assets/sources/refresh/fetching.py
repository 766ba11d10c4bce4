"""Getting a source's edition onto this machine, and handing it on if it is not the one that stands."""

import glob
import hashlib
import os
from dataclasses import replace
from pathlib import Path

from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.logins import without_logins
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.sources import mapping, refresh
from lakehouse_assets.sources.mapping import text
from lakehouse_assets.sources.refresh import editions
from lakehouse_assets.sources.refresh.declared import Source
from lakehouse_assets.sources.refresh.editions import Edition, EditionFile, Fetched
from lakehouse_assets.sources.refresh.secrets import blot_out, expanded
from lakehouse_assets.statements import opening


def _matching(source: Source) -> list[tuple[Path, str]]:
    """Office leaves a lock file beside a workbook that is open."""
    pattern = os.path.expanduser(expanded(str(source.path)))
    names = (
        [pattern] if (source.folder / pattern).is_file() else glob.glob(pattern, root_dir=source.folder, recursive=True)
    )
    found = [
        path for name in sorted(names) if (path := source.folder / name).is_file() and not path.name.startswith("~$")
    ]
    if not found:
        raise NotFound(f"No file matches {source.path}: check the pattern, which starts from the project file.")
    return [(path, os.fsencode(path.name).decode(errors="backslashreplace")) for path in found]


def fetch(dataset: DatasetFolder, name: str, source: Source, scratch: Scratch, *, force: bool) -> Fetched | None:
    """None if the edition that stands is still the source's."""
    rules = text.load(source.folder / source.mapping) if source.mapping else None
    label = Path(source.mapping or "").name
    edition = Edition(
        [],
        None if rules is None else hashlib.sha1(rules).hexdigest(),
        source.records or ("$" if source.python and source.mapping else None),
        source.member,
        source.url and without_logins(source.url),
    )
    last, read = editions.readable(dataset, name)[-1:], editions.last_read(dataset, name)

    def stands(files: list[EditionFile]) -> bool:
        return not force and not read.error and read.inputs == editions.inputs(dataset, replace(edition, files=files))

    validators: dict[str, str] | None = {}
    if source.url:
        files = [(scratch.file(), text.file_name(str(edition.url)) or name)]
        known = read.validators if last and stands(last[0].files) else {}
        validators = refresh.web.download(source, *files[0], known)
    elif source.database:
        queries = mapping.language.parse(rules or b"", label, opening.first_name(dataset))
        files = refresh.database.dump(expanded(source.database), source.folder, source.timeout, queries, scratch)
    elif source.python:
        files = [(path := scratch.file(), refresh.functions.run(source, path))]
    else:
        files = _matching(source)
    if validators is None:
        return None
    if source.url or source.python:
        blot_out(files[0][0], source)
    edition.files = [EditionFile.of(*each) for each in files]
    if last and stands(edition.files):
        if validators != read.validators:
            with dataset.lock(editions.LOCK):
                if editions.last_read(dataset, name) == read:
                    editions.note(dataset, name, replace(read, validators=validators))
        return None
    return Fetched(edition, [path for path, _ in files], rules, label, validators)

"""Which names a dataset or an origin may have. Each becomes a folder name."""

import re

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.lake import layout

DEFAULT_ORIGIN = "import"
INGEST = "ingest"
LINKS = "ingest:links"
ANALYZE = "analyze"
TRANSLATION = "analyze:translation"
DERIVED = (INGEST, LINKS, ANALYZE, TRANSLATION)
"""What the lake makes of documents, and can make again."""
MAPPING_PREFIX = "mapping-"
EDIT_PREFIX = "edit-"

_DATASET = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")
_ORIGIN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}")


def is_dataset(name: str) -> bool:
    return len(name) <= 128 and name not in layout.RESERVED and bool(_DATASET.fullmatch(name))


def dataset_fault(name: str) -> str | None:
    if name in layout.RESERVED:
        return f'"{name}" is one of the lake\'s own folders: choose another dataset name.'
    if is_dataset(name):
        return None
    slug = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:60].strip("_")
    return (
        f"{name[:80]!r} can't name a dataset: use up to 128 lower-case letters, digits and single "
        f'underscores, as in "{slug if is_dataset(slug) else "company_register"}".'
    )


def check_dataset(name: str) -> str:
    if fault := dataset_fault(name):
        raise InvalidInput(fault)
    return name


def is_managed(origin: str) -> bool:
    """Whether the lake itself writes this origin, and would overwrite anything else put there."""
    return origin.lower() in DERIVED or origin.lower().startswith((MAPPING_PREFIX, EDIT_PREFIX))


def check_origin(origin: str) -> str:
    if not _ORIGIN.fullmatch(origin):
        raise InvalidInput(
            f"{origin[:80]!r} can't name an origin: use up to 128 letters, digits and _ . : - "
            "and start with a letter or digit."
        )
    return origin


def check_user_origin(origin: str) -> str:
    if is_managed(check_origin(origin)):
        raise InvalidInput(f'The origin "{origin}" is reserved for what the lake writes itself: choose another.')
    return origin


def editor_origin(user: str) -> str:
    return EDIT_PREFIX + (re.sub(r"[^A-Za-z0-9_.-]+", "_", user)[:100] or "unknown")


def check_source(name: str) -> str:
    """It becomes an origin, an asset and a schedule."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise InvalidInput(f"{name[:80]!r} can't name a source: use up to 64 letters, digits, _ and -.")
    if name == DEFAULT_ORIGIN:
        raise InvalidInput(f'A source called "{name}" would replace all plain imports: choose another name.')
    return check_user_origin(name)

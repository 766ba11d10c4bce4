"""Which datasets are public: those that the catalog may list, and whose ids other datasets may publish."""

from itertools import compress
from typing import Any

from lakehouse_assets.errors import Damaged, InvalidInput
from lakehouse_assets.lake import layout
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder

INDEX_TAG = "index"
# Format 1 did not count documents, but listed them below this header.
_EMPTY_LISTING = len("id,path,name,schema,checksum,mime_type,size,status,error\n")


def published_index(dataset: DatasetFolder) -> dict[str, Any] | None:
    """index.json as the last build wrote it, whatever has happened to the file since."""
    index = dataset.tags.get(INDEX_TAG) or dataset.storage.read_json(layout.INDEX)
    return index if isinstance(index, dict) and index.get("name") == dataset.name else None


def _has_documents(index: dict[str, Any] | None) -> bool:
    if index is None:
        return True
    listings = (item for item in index.get("resources", []) if item.get("path") == layout.DOCUMENTS)
    return bool(index.get("document_count", any(item["size"] > _EMPTY_LISTING for item in listings)))


def declared(dataset: DatasetFolder) -> bool | None:
    """Whether the settings make the dataset public, or None if that depends on whether it has documents."""
    config = dataset.config()
    if config.hidden or config.publish.catalog is not None:
        return not config.hidden and bool(config.publish.catalog)
    return None if config.public_url or dataset.lake.config().public_url else True


def is_public(dataset: DatasetFolder, index: dict[str, Any] | None = None) -> bool:
    """A dataset that was never built may turn out to have documents."""
    setting = declared(dataset)
    return not _has_documents(index or published_index(dataset)) if setting is None else setting


def private_names(lake: LakeFolder) -> list[str]:
    def is_private(name: str) -> bool:
        try:
            return not is_public(lake.dataset(name))
        except (InvalidInput, Damaged):
            return True

    memo = {} if lake.memo is None else lake.memo
    if "private" not in memo:
        names = lake.names()
        memo["private"] = list(compress(names, lake.storage.map(is_private, names)))
    return list(memo["private"])


def public_names(lake: LakeFolder) -> set[str]:
    return set(lake.names()).difference(private_names(lake))


def private_others(dataset: DatasetFolder, *, has_judgements: bool) -> list[str]:
    """The private datasets from which ids could reach this one's exports, by a merge or by the analyzer."""
    known_from = dataset.config().analyze.known_from
    if not (has_judgements or known_from):
        return []
    others = (name for name in private_names(dataset.lake) if name != dataset.name)
    return [name for name in others if has_judgements or name in known_from]

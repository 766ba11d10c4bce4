"""Which indexes a dataset has, and bringing them up to its published version.

A dataset without an index passes through here on every build, so the indexes' own code is imported late.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

from lakehouse_assets.errors import Conflict, InvalidInput, LakeError, NotFound, StorageError
from lakehouse_assets.exports.search.feed import ERASURES, Feed
from lakehouse_assets.exports.search.results import Hit, Indexed
from lakehouse_assets.lake import changes, jobs, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.lake.queue import Queue
from lakehouse_assets.progress import log

if TYPE_CHECKING:
    from lakehouse_assets.exports.search.client import Address

_LOCK, _QUEUE = "search", "index"
# Without the seal of other tags, since an operator may edit it.
_SERVERS = layout.tag("search/servers")
_INPUTS = (changes.ARCHIVE, changes.MAPPINGS)


def _address(url: str, source: str) -> "Address":
    from lakehouse_assets.exports.search.client import Address

    return Address.parse(url, source)


def _configured(dataset: DatasetFolder) -> "Address | None":
    url = dataset.config().search.url
    return None if url is None else _address(url, f"{dataset.label}: search.url")


def _alias(dataset: DatasetFolder) -> str:
    return dataset.config().search.index or f"lakehouse-{dataset.name.lower()}"


def _has_embedded(dataset: DatasetFolder) -> bool:
    return dataset.storage.stat(layout.SEARCH) is not None


def _loaded_servers(dataset: DatasetFolder) -> list[list[str]]:
    """Each URL and alias that was ever loaded. A copy under another name does not inherit them."""
    return list((dataset.storage.read_json(_SERVERS) or {}).get(dataset.name, []))


def _recorded(dataset: DatasetFolder, indexed: Indexed, place: str) -> Indexed:
    if indexed.is_changed:
        jobs.record(dataset.storage, "index", **asdict(indexed) | {"place": place})
    return indexed


def _update_embedded(feed: Feed, lease: Lease, *, in_full: bool = False) -> Indexed:
    from lakehouse_assets.exports.search.embedded import Embedded

    return _recorded(feed.dataset, Embedded(feed).update(lease, in_full=in_full), layout.SEARCH)


def _update_server(feed: Feed, lease: Lease, address: "Address", name: str) -> Indexed:
    from lakehouse_assets.exports.search.alias import Alias
    from lakehouse_assets.exports.search.client import Client
    from lakehouse_assets.exports.search.server import Server

    dataset = feed.dataset
    with closing(Client(address)) as client:
        alias = Alias(client, name, dataset, lease)
        if [address.url, name] not in (known := _loaded_servers(dataset)):
            # Noted once it proves usable, but before any entity is sent, so that a purge finds even half a load.
            alias.live()
            everyone = dataset.storage.read_json(_SERVERS) or {}
            dataset.storage.write_json(_SERVERS, everyone | {dataset.name: [*known, [address.url, name]]})
        indexed = Server(alias, feed).update()
    return _recorded(dataset, indexed, indexed.place)


def _erase_server(dataset: DatasetFolder, lease: Lease, url: str, name: str) -> None:
    from lakehouse_assets.exports.search.alias import Alias
    from lakehouse_assets.exports.search.client import Client

    configured = _configured(dataset)
    address = configured if configured and configured.url == url else _address(url, _SERVERS)
    try:
        _update_server(Feed(dataset), lease, address, name)
    except (NotFound, Conflict) as error:
        # With no export to load, having no index is better than keeping the old one.
        with closing(Client(address)) as client:
            Alias(client, name, dataset, lease).drop()
        log.warning("%s/%s was dropped and could not be loaded again. %s", url, name, error)


def _acknowledge(queue: Queue, tasks: list[str]) -> None:
    for key in tasks:
        with queue.claim(key):
            pass


@contextmanager
def _indexing(dataset: DatasetFolder, *, covers_all: bool) -> Iterator[tuple[Feed, Lease]]:
    """If the block updates all the indexes that the dataset keeps, the tasks which that settles are acknowledged."""
    queue = Queue(dataset.storage, _QUEUE)
    with dataset.lock(_LOCK) as lease:
        # In this order: what was queued, and then found published, is in any version that is read after that.
        tasks = queue.waiting() if covers_all else []
        is_published = bool(tasks) and not changes.unpublished(dataset)
        yield Feed(dataset), lease
        if is_published:
            _acknowledge(queue, tasks)


def _warn_if_behind(dataset: DatasetFolder) -> None:
    if changes.unpublished(dataset) or any(changes.unsettled(dataset, part) for part in _INPUTS):
        name = dataset.name
        log.warning(
            "%s has changes that can't be searched until they are published: run `lakehouse make %s`.", name, name
        )


def search(dataset: DatasetFolder, query: str, schema: str | None = None, limit: int = 20) -> list[Hit]:
    """The published entities that hold every word of the query, best first. `schema` includes its descendants."""
    from lakehouse_assets.exports.search.embedded import Embedded
    from lakehouse_assets.exports.search.query import Query

    if limit < 1:
        raise InvalidInput(f"A limit of {limit} would show nothing: give 1 or more.")
    parsed = Query(query)
    hits = Embedded(Feed(dataset.require())).search(parsed, schema, limit)
    # The second round is for a file that claims the right version, but turns out to be damaged.
    for in_full in (False, True):
        if hits is None:
            with _indexing(dataset, covers_all=dataset.config().search.url is None) as (feed, lease):
                _update_embedded(feed, lease, in_full=in_full)
                hits = Embedded(feed).search(parsed, schema, limit)
    if hits is None:
        raise StorageError(f"{dataset.storage.locate(layout.SEARCH)} can't be read back: check the disk.")
    _warn_if_behind(dataset)
    return hits


def update(dataset: DatasetFolder, url: str | None = None) -> Indexed:
    """Create or update one index: that on the server at `url`, else on the one in config.yml, else the embedded."""
    configured = _configured(dataset.require())
    address = configured if url is None else _address(url, "--url")
    if address is None:
        with _indexing(dataset, covers_all=True) as (feed, lease):
            indexed = _update_embedded(feed, lease)
    else:
        is_only_one = (configured or address).url == address.url and not _has_embedded(dataset)
        with _indexing(dataset, covers_all=is_only_one) as (feed, lease):
            indexed = _update_server(feed, lease, address, _alias(dataset))
    _warn_if_behind(dataset)
    return indexed


def keep_up(dataset: DatasetFolder) -> list[Indexed]:
    """Update the embedded index if there is one, and the server in config.yml if it names one."""
    address = _configured(dataset)
    if address is None and not _has_embedded(dataset):
        # Any index starts with a full load, so these tasks have no one left to tell.
        queue = Queue(dataset.storage, _QUEUE)
        dataset.storage.delete(queue.waiting())
        return []
    with _indexing(dataset, covers_all=True) as (feed, lease):
        done = [_update_embedded(feed, lease)] if _has_embedded(dataset) else []
        return done + ([_update_server(feed, lease, address, _alias(dataset))] if address else [])


def erase(dataset: DatasetFolder) -> None:
    """Leave nothing in any index that the published entities no longer hold."""
    with dataset.lock(_LOCK) as lease:
        # From here on no index counts as current, so one that is missed now is replaced at its next update.
        dataset.tags.mark(ERASURES)
        dataset.storage.delete([layout.SEARCH])
        # Opening a staging folder clears those of killed processes, with their half-built indexes.
        dataset.storage.staging().close()
        failures = []
        for url, alias in _loaded_servers(dataset):
            try:
                _erase_server(dataset, lease, url, alias)
            except LakeError as error:
                failures.append(f"{url}/{alias} may still hold erased text. {error}")
    if failures:
        listed = dataset.storage.locate(_SERVERS)
        raise LakeError(f"{' '.join(failures)} If a server is gone for good, take it out of {listed}.")

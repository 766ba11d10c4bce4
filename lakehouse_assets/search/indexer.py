"""Which indexes a dataset has, and bringing them up to its published version."""

from dataclasses import asdict

from lakehouse_assets import search as package
from lakehouse_assets.errors import Conflict, InvalidInput, LakeError, NotFound, StorageError
from lakehouse_assets.lake import jobs, layout
from lakehouse_assets.lake.folder import DatasetFolder
from lakehouse_assets.lake.locks import Lease
from lakehouse_assets.progress import log
from lakehouse_assets.search import embedded
from lakehouse_assets.search.address import Address
from lakehouse_assets.search.feed import ERASURES, Feed
from lakehouse_assets.search.query import Query
from lakehouse_assets.search.results import Hit, Indexed

_LOCK = "search"
# Without the seal of other tags, since an operator may edit it.
_SERVERS = layout.tag("search/servers")


def _configured(dataset: DatasetFolder) -> Address | None:
    url = dataset.config().search.url
    return None if url is None else Address.parse(url, f"{dataset.label}: search.url")


def _alias(dataset: DatasetFolder) -> str:
    return dataset.config().search.index or f"lakehouse-{dataset.name.lower()}"


def _loaded_servers(dataset: DatasetFolder) -> list[list[str]]:
    """Each URL and alias that was ever loaded. A copy under another name does not inherit them."""
    return list((dataset.storage.read_json(_SERVERS) or {}).get(dataset.name, []))


def _recorded(dataset: DatasetFolder, indexed: Indexed, place: str) -> Indexed:
    if indexed.is_changed:
        jobs.record(dataset.storage, "index", **asdict(indexed) | {"place": place})
    return indexed


def _update_embedded(feed: Feed, lease: Lease, *, in_full: bool = False) -> Indexed:
    return _recorded(feed.dataset, embedded.update(feed, lease, in_full=in_full), layout.SEARCH)


def _update_server(feed: Feed, lease: Lease, address: Address, name: str) -> Indexed:
    dataset = feed.dataset
    with package.client.connected(address) as client:
        alias = package.server.Alias(client, name, dataset, lease)
        if [address.url, name] not in (known := _loaded_servers(dataset)):
            # Noted once it proves usable, but before any entity is sent, so that a purge finds even half a load.
            alias.live()
            everyone = dataset.storage.read_json(_SERVERS) or {}
            dataset.storage.write_json(_SERVERS, everyone | {dataset.name: [*known, [address.url, name]]})
        indexed = alias.update(feed)
    return _recorded(dataset, indexed, indexed.place)


def _address(dataset: DatasetFolder, url: str) -> Address:
    """config.yml may have the login for it."""
    configured = _configured(dataset)
    return configured if configured and configured.url == url else Address.parse(url, _SERVERS)


def _erase_server(dataset: DatasetFolder, lease: Lease, url: str, name: str) -> None:
    address = _address(dataset, url)
    try:
        _update_server(Feed(dataset), lease, address, name)
    except (NotFound, Conflict) as error:
        # With no export to load, having no index is better than keeping the old one.
        with package.client.connected(address) as client:
            package.server.Alias(client, name, dataset, lease).drop()
        log.warning("%s/%s was dropped and could not be loaded again. %s", url, name, error)


def search(dataset: DatasetFolder, query: str, schema: str | None = None, limit: int = 20) -> list[Hit]:
    """The published entities that hold every word of the query, best first. `schema` includes its descendants."""
    if limit < 1:
        raise InvalidInput(f"A limit of {limit} would show nothing: give 1 or more.")
    parsed = Query(query)
    hits = embedded.search(Feed(dataset.require()), parsed, schema, limit)
    # The second round is for a file that claims the right version, but turns out to be damaged.
    for in_full in (False, True):
        if hits is None:
            with dataset.lock(_LOCK) as lease:
                _update_embedded(feed := Feed(dataset), lease, in_full=in_full)
                hits = embedded.search(feed, parsed, schema, limit)
    if hits is None:
        raise StorageError(f"{dataset.storage.locate(layout.SEARCH)} can't be read back: check the disk.")
    return hits


def update(dataset: DatasetFolder, url: str | None = None) -> Indexed:
    """Create or update one index: that on the server at `url`, else on the one in config.yml, else the embedded."""
    configured = _configured(dataset.require())
    address = configured if url is None else Address.parse(url, "--url")
    with dataset.lock(_LOCK) as lease:
        feed = Feed(dataset)
        return _update_server(feed, lease, address, _alias(dataset)) if address else _update_embedded(feed, lease)


def keep_up(dataset: DatasetFolder) -> None:
    """Update the embedded index if there is one, and the server in config.yml if it names one."""
    with dataset.lock(_LOCK) as lease:
        if dataset.storage.stat(layout.SEARCH):
            _update_embedded(Feed(dataset), lease)
        if address := _configured(dataset):
            _update_server(Feed(dataset), lease, address, _alias(dataset))


def servers(dataset: DatasetFolder) -> list[str]:
    return list(dict.fromkeys(url for url, _ in _loaded_servers(dataset)))


def load_again(dataset: DatasetFolder, urls: list[str]) -> None:
    for url in urls:
        with dataset.lock(_LOCK) as lease:
            _update_server(Feed(dataset), lease, _address(dataset, url), _alias(dataset))


def drop_from_servers(dataset: DatasetFolder) -> None:
    """Before the dataset or its name goes, since nothing could find its indexes after that."""
    for url, alias in _loaded_servers(dataset):
        try:
            with dataset.lock(_LOCK) as lease, package.client.connected(_address(dataset, url)) as client:
                package.server.Alias(client, alias, dataset, lease).drop()
        except LakeError as error:
            listed = dataset.storage.locate(_SERVERS)
            raise LakeError(
                f"{dataset.name} stays as it is, since its index {url}/{alias} can't be dropped. {error} "
                f"If that server is gone for good, take it out of {listed}."
            ) from None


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

"""The datasets that a collection is made of, and the releases of them that it reads."""

from contextlib import suppress

from lakehouse_assets.errors import Damaged, InvalidInput, NotFound
from lakehouse_assets.lake import visibility
from lakehouse_assets.lake.folder import DatasetFolder, LakeFolder
from lakehouse_assets.lake.manifest import Manifest
from lakehouse_assets.lake.releases import Releases, Source


def children(dataset: DatasetFolder) -> list[str]:
    metadata = dataset.config().metadata
    given = {key: metadata.get(key) or [] for key in ("children", "datasets", "scopes")}
    for key, names in given.items():
        if not isinstance(names, list) or any(isinstance(name, dict | list) for name in names):
            raise InvalidInput(
                f"{dataset.label}: `{key}` must be a list of dataset names. If this is a catalog, give each of its "
                "datasets a folder and a config.yml of its own."
            )
    return sorted({str(name) for names in given.values() for name in names})


def members(dataset: DatasetFolder) -> list[DatasetFolder]:
    """The dataset itself and, if it is a collection, every dataset below it."""
    found, waiting = {dataset.name: dataset}, [dataset]
    while waiting:
        parent = waiting.pop()
        for name in children(parent):
            child = dataset.lake.dataset(name)
            if not child.exists():
                raise InvalidInput(f'{parent.label}: the child "{name}" is not in this lake: import it or remove it.')
            if name == dataset.name:
                raise InvalidInput(f'{parent.label}: the child "{name}" has "{parent.name}" below it: remove one.')
            if name not in found:
                found[name] = child
                waiting.append(child)
    return list(found.values())


def has_turned_public(dataset: DatasetFolder) -> bool:
    """Since its last version, which may hold what was taken out for that."""
    latest = Releases(dataset.storage).latest
    return latest is not None and latest.is_private and visibility.is_public(dataset)


def _check_private(dataset: DatasetFolder, member: DatasetFolder) -> None:
    # A collection that says nothing takes a child's documents along, and is private by them.
    ours, theirs = visibility.declared(dataset), visibility.declared(member)
    if ours is not False and (theirs is False or (ours and not visibility.is_public(member))):
        raise InvalidInput(
            f'{dataset.label}: the child "{member.name}" is kept out of the catalog, but "{dataset.name}" would '
            "publish its entities: remove the child, or set `publish: {catalog: false}` here too."
        )
    if ours is not False and has_turned_public(member):
        raise NotFound(
            f'{dataset.name} reads "{member.name}", whose last version was private: run `lakehouse make {member.name}`.'
        )


def _source(dataset: DatasetFolder, child: str) -> Source:
    releases = Releases(dataset.lake.dataset(child).storage)
    if releases.source is None:
        force = " --force" if releases.latest and releases.latest.voided_by == "repair" else ""
        raise NotFound(f'{dataset.name} reads its child "{child}" as published: run `lakehouse make {child}{force}`.')
    return releases.source


def released(dataset: DatasetFolder) -> Source:
    """The translog of every dataset below a collection, as its children were last released."""
    found: dict[str, tuple[int, str | None]] = {}
    if names := children(dataset):
        members(dataset)
    for child in names:
        source = _source(dataset, child)
        for name, version in source.translogs.items():
            # A dataset that is reached on two ways counts once, by the later of its releases.
            if version >= found.get(name or child, (-1,))[0]:
                found[name or child] = version, source.checksum(name)
    for name in found:
        _check_private(dataset, dataset.lake.dataset(name).require())
    below = sorted(found.keys() - {dataset.name})
    return Source({name: found[name][0] for name in below}, "", {"translogs": {name: found[name][1] for name in below}})


def names_had(dataset: DatasetFolder) -> list[str]:
    """Each name under which the folder, or the one that it is a copy of, was written to."""
    return list(Manifest(dataset.storage, "statements").notes.get("names", []))


def _former_names(dataset: DatasetFolder) -> list[str]:
    """Those of a folder that was renamed. The original of a copy still has its own."""
    return [name for name in names_had(dataset) if not dataset.lake.dataset(name).exists()]


def now_named(lake: LakeFolder, name: str) -> list[DatasetFolder]:
    """The dataset of this name or, if it is gone, those that had the name."""
    if (dataset := lake.dataset(name)).exists():
        return [dataset]
    return [other for other in map(lake.dataset, lake.names()) if name in _former_names(other)]


def collections_of(dataset: DatasetFolder) -> list[DatasetFolder]:
    """The datasets that have this one below them, or had it in any release, under any name."""
    found, names = [], {dataset.name, *_former_names(dataset)}
    for other in map(dataset.lake.dataset, dataset.lake.names()):
        below: set[str] = set()
        with suppress(InvalidInput, Damaged):
            for release in Releases(other.storage).all:
                below.update(release.translogs, release.source.translogs if release.source else [])
        with suppress(InvalidInput, Damaged):
            below.update(member.name for member in members(other)[1:])
        found += [other] if names & below and other.name != dataset.name else []
    return found

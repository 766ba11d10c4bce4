"""The questions that are put to a kept lake, through the documented API alone."""

import json

STATEMENTS = "SELECT * FROM statements ORDER BY canonical_id, entity_id, prop, value, origin"
ENTITIES = "SELECT id, caption, schema, properties::JSON AS properties, referents, datasets, origin, first_seen, last_seen, last_change FROM entities ORDER BY id"  # noqa: E501
IDS = ["ann", "bo", "acme-1", "acme-2", "gone", "made"]
SEARCHES = {"people": "Ann", "leak": "Aurora", "everything": "Acme"}


def plain(data):
    return json.loads(json.dumps(data, default=str))


def state(dataset, at):
    """What the dataset said at a version or time, or the kind of error with which it declined."""
    from lakehouse_assets import LakeError

    try:
        return plain(
            {
                "entities": dataset.sql(ENTITIES, at).to_dicts(),
                "statements": dataset.sql(STATEMENTS, at).to_dicts(),
                "history": {
                    id: sorted(plain(dataset.history(id, at).drop("edition", strict=False).rows()), key=str)
                    for id in IDS
                },
            }
        )
    except LakeError as error:
        return type(error).__name__


def past(lake, points):
    return {name: {at: state(lake.dataset(name), at) for at in moments} for name, moments in points.items()}


def present(lake):
    found = {}
    for dataset in map(lake.dataset, lake.names()):
        found[dataset.name] = {
            "state": state(dataset, None),
            "versions": [[release.version, release.changes] for release in dataset.versions()],
            "edits": [vars(edit) for edit in dataset.edits()],
            "judgements": list(dataset.judgements()),
            "files": {file.path: [file.checksum, dataset.text(file.checksum)] for file in dataset.files()},
            "index": dataset.index(),
            "hits": [hit.id for hit in dataset.search(SEARCHES[dataset.name])],
            "faults": dataset.verify(),
        }
    return plain(found)

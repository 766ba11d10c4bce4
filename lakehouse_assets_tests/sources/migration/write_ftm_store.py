"""Runs in the environment of followthemoney-store."""

import json
import sys

from ftmstore.store import Store

request, exports = json.load(sys.stdin), {}
for uri in request["uris"]:
    store = Store(uri.replace("postgresql://", "postgresql+psycopg2://"))
    for name, fragments in request["tables"].items():
        dataset = store.get(name)
        bulk = dataset.bulk()
        for origin, fragment, entity in fragments:
            bulk.put(entity, fragment=fragment, origin=origin)
        bulk.flush()
        exports.setdefault(uri, {})[name] = [entity.to_dict() for entity in dataset.iterate(skip_errors=True)]
print(json.dumps(exports))

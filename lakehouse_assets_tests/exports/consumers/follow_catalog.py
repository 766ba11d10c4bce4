"""Answers each line of stdin, the versions that an index holds, with what yente would load next."""

import asyncio
import json
import os
import sys

from yente.data.entity import Entity
from yente.data.manifest import Catalog, Manifest
from yente.data.updater import DatasetUpdater


async def updates(versions):
    catalog = await Catalog.load(await Manifest.load(os.environ["YENTE_MANIFEST"]))
    found = {}
    for dataset in catalog.datasets:
        updater = await DatasetUpdater.build(dataset, versions.get(dataset.name))
        operations = [operation async for operation in updater.load()] if updater.needs_update() else None
        for operation in operations or []:
            if operation["op"] != "DEL":
                Entity.from_dict(json.loads(json.dumps(operation["entity"])))
        found[dataset.name] = {
            "version": updater.target_version,
            "is_incremental": updater.is_incremental,
            "operations": operations,
            "members": sorted(dataset.dataset_names),
        }
    return found


# yente logs to stdout.
answers, sys.stdout = os.fdopen(os.dup(1), "w"), sys.stderr
os.dup2(2, 1)
for line in sys.stdin:
    try:
        answer = asyncio.run(updates(json.loads(line)))
    except Exception as error:
        answer = {"error": repr(error)}
    print(json.dumps(answer), file=answers, flush=True)

from lakehouse_assets.exports.index import Index


def test_the_history_of_the_catalog_gives_each_state_and_grows_with_the_builds(lake):
    storage, entries, states, sizes = lake.folder.storage, {}, [], {}
    for build in range(1, 241):
        name = f"set{build // 2 if build % 2 else build // 6:03}"
        entries[name] = {"name": name, "version": build, "summary": "x" * 1000}
        entries.pop(f"set{build // 4:03}" if build % 20 == 0 else None, None)
        storage.delete(["tags/lakehouse/catalog_history.json"] if build == 30 else [])
        states.append({"title": "Lake", "datasets": [entries[name] for name in sorted(entries)]})
        with lake.folder.lock("catalog") as lease:
            Index(lake.folder, lease, states[-1]).publish()
        sizes[build] = sum(entry.size for entry in storage.entries("versions"))
    assert all(sizes[build] < 3 * 1300 * build for build in (60, 120, 240))

    listed, replayed = {}, []
    for key in sorted(key for key in storage.keys("versions") if key.endswith(".json")):
        found = storage.read_json(key)
        listed = {name: listed[name] for name in listed.keys() - set(found.pop("removed", listed))}
        listed |= {entry["name"]: entry for entry in found["datasets"]}
        replayed.append(found | {"datasets": [listed[name] for name in sorted(listed)]})
    assert replayed == states

import asyncio
import json

from nomenklatura.matching import LogicV2, ScoringConfig

from lakehouse_assets.matching import review
from lakehouse_assets.matching.store import store
from lakehouse_assets.resolver import judgements
from lakehouse_assets.resolver.decisions import decide
from lakehouse_assets_tests.support import current, entity


def test_each_key_on_the_review_screen_is_stored_at_once(dataset):
    dataset.import_entities([entity(id_, name="Nora Ejemplo") for id_ in "abc"])

    async def sit(app):
        async with app.run_test(size=(140, 40)) as pilot:
            assert "Ejemplo" in app.export_screenshot()
            await pilot.press("x")
            assert dataset.get("a").id == dataset.get("b").id
            assert {app.dedupe.left.id, app.dedupe.right.id} == {dataset.get("a").id, "c"}
            await pilot.press("n")
            assert app.dedupe.left is None
            assert json.loads(list(judgements.dump(dataset.folder))[-1])[1:5] == ["c", "negative", None, "ann"]
            await pilot.press("h")
            history = app.query_one("HistoryListView")
            assert [item.edge.judgement.value for item in app.query("HistoryItem")] == ["negative", "positive"]
            history.focus()
            history.index = 1
            await pilot.press("d")
            await pilot.click("#yes")
            await pilot.pause()
            assert set(current(dataset)) == set("abc")
            assert {app.dedupe.left.id, app.dedupe.right.id} == set("ab")

    with review.screen(dataset.folder, user="ann") as app:
        asyncio.run(sit(app))


def test_the_store_serves_merged_entities_and_their_neighbours(lake, dataset, tiny_ranges):
    owned = [entity("o", "Ownership", owner="a", asset="c"), entity("c", "Company", name="Acme")]
    listed = entity("b", name="N. Ejemplo") | {"datasets": ["Some List"], "referents": ["old"]}
    dataset.import_entities([entity("a", name="Nora Ejemplo"), listed, *owned, entity("k"), entity("k", "Vessel")])
    lake.dataset("other").import_entities([entity("x", name="Nora Ejemplo")])
    merged = decide(dataset.folder, "a", "b", "positive").canonical_ids["a"]
    with store(dataset.folder, ["other"]) as opened:
        view = opened.default_view()
        assert {found.id for found in view.entities()} == {merged, *"ockx"}
        nora = view.get_entity(merged)
        assert sorted(nora.get("name")) == ["N. Ejemplo", "Nora Ejemplo"]
        assert [(prop.name, found.get("owner")) for prop, found in view.get_inverted(merged)] == [
            ("ownershipOwner", [merged])
        ]
        assert LogicV2.compare(nora, view.get_entity("x"), ScoringConfig.defaults()).score == 1

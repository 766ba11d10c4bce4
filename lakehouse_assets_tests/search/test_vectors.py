"""Vectors over a dataset, and the nearest passages, by the real default model."""

import json

import polars as pl
import pytest

from lakehouse_assets import InvalidInput, Lake, LakeError, NotFound
from lakehouse_assets.search.vectors import embedder, embedding
from lakehouse_assets.sources.models import installed
from lakehouse_assets_tests.support import (
    EMBEDDER,
    TRANSLATOR,
    build,
    checks,
    configure,
    entity,
    holders,
    model,
    publish,
)

SHIP = "Das Schiff hat den Hafen am frühen Morgen verlassen."
MONEY = "Деньги были переведены на счёт в швейцарском банке."
SICK = "Le ministre est tombé malade et restera à l'hôpital."


def document(id, text, **properties):
    return entity(id, "PlainText", bodyText=text, **properties)


def turn_on(dataset):
    configure(
        dataset, json.dumps({"embed": {"enabled": True, "model": model(EMBEDDER)}, "analyze": {"enabled": False}})
    )


def embed(dataset):
    publish(dataset)
    return build(dataset, "vectors")


def stored(dataset):
    storage = dataset.folder.storage
    return pl.concat(pl.read_parquet(storage.read(key)) for key in storage.keys("vectors"))


def best(dataset, text):
    return [hit.document for hit in dataset.nearest(text)]


@pytest.fixture
def given(monkeypatch):
    """Every passage that reaches the model."""
    seen, real = [], embedder.Embedder.vectors

    def spy(self, texts, kind="passage"):
        seen.extend(texts if kind == "passage" else [])
        return real(self, texts, kind)

    monkeypatch.setattr(embedder.Embedder, "vectors", spy)
    return seen


def test_a_sentence_finds_its_page_in_another_language_until_it_is_purged(dataset):
    pages = [
        entity(f"p{n}", "Page", document="pdf", index=f"{n}", bodyText=it) for n, it in enumerate([SHIP, MONEY], 1)
    ]
    markup = entity("web", "HyperText", bodyHtml=f"<style>p {{}}</style><p>{SICK}</p>")
    dataset.import_entities([entity("pdf", "Pages", bodyText=f"{SHIP}\n\n{MONEY}"), *pages, markup])
    turn_on(dataset)
    assert dataset.make().warnings == []
    first, *others = dataset.nearest("The funds went to an account in Switzerland.")
    assert (first.document, first.page, first.start, first.end, first.text) == ("pdf", 2, 0, len(MONEY), MONEY)
    assert len(others) == 2 and first.score > others[0].score + 0.2
    assert [(hit.document, hit.page, hit.text) for hit in dataset.nearest("ill", 1)] == [("web", None, SICK)]
    assert "vector" not in json.dumps(dataset.index())
    assert dataset.purge("pdf").traces == []
    assert stored(dataset)["document"].to_list() == best(dataset, "ship") == ["web"]


def test_on_s3_a_purge_takes_translations_and_vectors_along(moto_uri):
    dataset = (lake := Lake(moto_uri)).dataset("test")
    dataset.import_entities(
        [document("gone", "The ship has left the harbour."), document("stays", "Es regnet heute schon wieder.")]
    )
    translate = {"to": "de", "models": {"en": model(TRANSLATOR)}}
    configure(dataset, json.dumps({"translate": translate, "embed": {"enabled": True}, "analyze": {"enabled": False}}))
    build(dataset, "translated")
    embed(dataset)
    assert best(dataset, "harbour") == ["gone", "stays"] and any("translations/" in it for it in holders(lake, "Hafen"))
    assert dataset.purge("gone").traces == []
    assert (holders(lake, "Hafen"), stored(dataset)["document"].to_list()) == ([], ["stays"])


def test_only_new_text_reaches_the_model_and_a_copy_does_not(dataset, given):
    dataset.import_entities([document("a", SHIP), document("twin", SHIP)])
    turn_on(dataset)
    embed(dataset)
    dataset.import_entities([document("b", MONEY), document("copy", SHIP)])
    embed(dataset)
    assert given == [SHIP, MONEY]
    assert best(dataset, "The vessel sailed.") == ["a", "copy", "twin", "b"]


def test_text_that_is_on_none_of_a_documents_pages_is_found_too(dataset):
    page = entity("p1", "Page", document="pdf", index="1", bodyText=SHIP)
    dataset.import_entities([entity("pdf", "Pages", bodyText=f"{SHIP}\n\n{SICK}"), page])
    turn_on(dataset)
    embed(dataset)
    assert SICK in dataset.nearest("The minister is in hospital.", 1)[0].text


def test_a_changed_or_deleted_text_takes_its_vectors_along(dataset):
    dataset.import_entities([document("a", SHIP), document("b", MONEY), document("c", SICK)])
    turn_on(dataset)
    embed(dataset)
    dataset.import_entities([document("a", "Es regnet."), document("b", MONEY), document("c", SICK)], replace=True)
    dataset.delete("b")
    embed(dataset)
    assert stored(dataset).select("document", "end").sort("document").rows() == [("a", 10), ("c", len(SICK))]


def test_only_what_is_released_is_found_and_under_its_canonical_id(dataset):
    dataset.import_entities([document("a", SHIP), document("b", MONEY), document("c", SICK)])
    turn_on(dataset)
    embed(dataset)
    dataset.import_entities([document("draft", "The ship left the harbour.")])
    build(dataset, "vectors")
    assert [hit.document for hit in dataset.nearest("The ship left the harbour.", 1)] == ["a"]
    dataset.delete("a", "draft")
    dataset.decide("b", "c", "positive")
    publish(dataset)
    assert best(dataset, "ship") == [dataset.get("b").id] * 2


def test_a_collection_finds_the_passages_of_its_datasets(lake):
    for name, text in {"one": SHIP, "two": MONEY}.items():
        lake.dataset(name).import_entities([document(name, text)])
        turn_on(lake.dataset(name))
        embed(lake.dataset(name))
    configure(lake.dataset("both"), "children: [one, two]")
    publish(lake.dataset("both"))
    assert [(hit.dataset, hit.text) for hit in lake.dataset("both").nearest("money")] == [("two", MONEY), ("one", SHIP)]


def test_a_long_text_is_covered_whole_by_tasks_that_are_not_done_again(dataset, given, monkeypatch):
    monkeypatch.setattr(embedding, "PART_BYTES", 900)
    monkeypatch.setattr(embedding, "TASK_BYTES", 900)
    text = " ".join(f"😀 Zeile {number} ist leer." for number in range(40)) + " und weiter" * 150 + f". {SICK}"
    dataset.import_entities([document("long", text), entity("blank", "HyperText", bodyHtml="<br>")])
    turn_on(dataset)
    run = dataset.project.run("vectors", dataset.folder)
    tasks = json.loads(json.dumps(list(run.stage.plan(run))))
    run.prepare(tasks[-1])
    assert len(tasks) > 2 and "Zeile" not in str(tasks)
    assert list(embed(dataset).stage.plan(run)) == []
    places = stored(dataset).filter(pl.col("end") > pl.col("start")).sort("start").select("start", "end").rows()
    assert " ".join(text[start:end] for start, end in places) == text and len([*filter(None, given)]) == len(places)
    tokenizer = embedder.of(installed.find(EMBEDDER))._encoder.tokenizer
    assert max(len(tokenizer.encode(passage)) for passage in given) <= 128
    assert SICK in dataset.nearest("The minister is in hospital.", 1)[0].text
    assert set(best(dataset, text)) == {"long"}


def test_without_the_model_the_work_is_pending_and_nothing_is_lost(dataset, monkeypatch, tmp_path):
    dataset.import_entities([document("a", SHIP)])
    turn_on(dataset)
    embed(dataset)
    dataset.import_entities([document("b", MONEY)])
    with monkeypatch.context() as bare:
        bare.setenv("LAKEHOUSE_MODELS", str(tmp_path))
        (warning,) = checks(embed(dataset))["pending_vectors"].examples
        assert "1 document are pending" in warning and f"`lakehouse models --install {EMBEDDER}`" in warning
        with pytest.raises(NotFound, match="models --install"):
            dataset.nearest("ship")
    assert stored(dataset)["document"].to_list() == ["a"]
    assert not checks(embed(dataset))["pending_vectors"].failures
    assert best(dataset, "money") == ["b", "a"]


@pytest.mark.parametrize("content", [None, b"PAR1"], ids=["lost", "damaged"])
def test_a_file_of_vectors_is_made_again(dataset, content):
    dataset.import_entities([document("a", SHIP)])
    turn_on(dataset)
    embed(dataset)
    (key,) = dataset.folder.storage.keys("vectors")
    dataset.folder.storage.write(key, content) if content else dataset.folder.storage.delete([key])
    with pytest.raises(LakeError, match="lakehouse make test"):
        dataset.nearest("ship")
    embed(dataset)
    assert best(dataset, "ship") == ["a"]


def test_asking_without_vectors_or_without_a_text_says_what_to_do(dataset):
    dataset.import_entities([document("a", SHIP)])
    embed(dataset)
    with pytest.raises(NotFound, match=r"set `embed: \{enabled: true\}`"):
        dataset.nearest("ship")
    with pytest.raises(InvalidInput, match="Give a text"):
        dataset.nearest(" ")

"""Translation over a dataset, by a real model from English into German."""

import json
import re

import polars as pl
import pytest

from lakehouse_assets import InvalidInput
from lakehouse_assets.sources.translation import memory, translation, translator
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests.support import TRANSLATOR, build, checks, configure, current, entity, holders, model

SHIP, MONEY = "The ship has left the harbour.", "The money was paid to the bank."
GERMAN = "Der Vertrag wurde gestern von beiden Seiten in Berlin unterschrieben."
FRENCH = "Le contrat a été signé hier par les deux parties à Paris."


def document(id, text, **properties):
    return entity(id, "PlainText", bodyText=text, **properties)


def settings(dataset, **others):
    configure(dataset, json.dumps({"translate": {"to": "de", "models": {"en": model(TRANSLATOR)}, **others}}))


def translate(dataset, **options):
    """The translation of each entity that has one."""
    build(dataset, "translated", **options)
    return {id: " ".join(own["translatedText"]) for id, own in current(dataset).items() if "translatedText" in own}


@pytest.fixture
def given(monkeypatch):
    """Every sentence that reaches a model."""
    seen, real = [], translator.Translator.translate

    def spy(self, texts, prefix):
        seen.extend(texts)
        return real(self, texts, prefix)

    monkeypatch.setattr(translator.Translator, "translate", spy)
    return seen


def test_a_translation_is_published_and_found_and_goes_with_a_purge(lake, dataset):
    dataset.import_entities([document("a", SHIP), document("b", MONEY), document("german", GERMAN)])
    settings(dataset)
    assert dataset.make().warnings == []
    found = current(dataset)
    assert (found["a"]["bodyText"], found["a"]["translatedLanguage"]) == ([SHIP], ["deu"])
    assert "translatedText" not in found["german"]
    assert dataset.history("a").filter(prop="translatedText")["origin"].to_list() == ["analyze:translation"]
    assert [hit.id for hit in dataset.search("Hafen")] == ["a"]
    assert dataset.purge("a").traces == []
    assert holders(lake, "Hafen") == [] and "Geld" in current(dataset)["b"]["translatedText"][0]


def test_a_sentence_is_translated_once_for_documents_pages_and_later_runs(dataset, given):
    pages = [entity(f"p{n}", "Page", document="d", index=f"{n}", bodyText=it) for n, it in enumerate([SHIP, MONEY], 1)]
    dataset.import_entities([entity("d", "Pages", bodyText=f"{SHIP}\n\n{MONEY}"), *pages])
    settings(dataset)
    found = translate(dataset)
    assert found["d"] == f"{found['p1']}\n\n{found['p2']}" and "Schiff" in found["p1"]
    assert current(dataset)["p1"]["translatedTextLanguage"] == ["deu"]
    dataset.import_entities([entity("someone", name="Ann")])
    version = Translog(dataset.folder).version
    assert (translate(dataset), Translog(dataset.folder).version) == (found, version)
    dataset.import_entities([document("new", f"{MONEY} It was a lot.")])
    assert translate(dataset)["new"].startswith(found["p2"])
    assert translate(dataset, force=True).items() >= found.items()
    assert sorted(given) == ["It was a lot.", MONEY, SHIP]


def test_other_languages_numbers_and_the_layout_stay_as_they_are(dataset, given):
    english = "The contract was signed by both parties in London yesterday."
    dataset.import_entities([document("d", f"{GERMAN} {GERMAN}\n\n> {english}\n\n1.250,00\tinfo@example.org")])
    settings(dataset)
    first, second, third = translate(dataset)["d"].split("\n\n")
    assert (first, third, given) == (f"{GERMAN} {GERMAN}", "1.250,00\tinfo@example.org", [english])
    assert second.startswith("> Der Vertrag")


def test_a_sentence_longer_than_the_model_reads_is_translated_whole(dataset):
    text = ", and ".join(f"the ship number {number} left the harbour" for number in range(100, 160))
    dataset.import_entities([document("d", text)])
    settings(dataset)
    assert re.findall(r"\d+", translate(dataset)["d"]) == re.findall(r"\d+", text)


def test_a_name_keeps_the_letters_that_the_model_does_not_know(dataset):
    dataset.import_entities(
        [document("d", "The ship was sold by Łukasz Szczepański to Иванов in Ærøskøbing last year.")]
    )
    settings(dataset)
    found = translate(dataset)["d"]
    assert [word for word in ("Schiff", "Łukasz", "Szczepański", "Иванов", "Ærøskøbing") if word not in found] == []


def test_a_changed_or_deleted_text_takes_its_translation_along(lake, dataset):
    dataset.import_entities([document("a", SHIP), document("b", MONEY)])
    settings(dataset)
    translate(dataset)
    dataset.import_entities([document("a", GERMAN), document("b", MONEY)], replace=True)
    assert list(translate(dataset)) == ["b"] and "translatedLanguage" not in current(dataset)["a"]
    dataset.delete("b")
    assert translate(dataset) == {}
    assert [key for word in ("Hafen", "Geld") for key in holders(lake, word) if "/translations/" in key] == []
    dataset.undo()
    assert list(translate(dataset)) == ["b"]


def test_a_language_without_a_model_stays_pending_and_names_the_remedy(lake, dataset):
    dataset.import_entities([document("en", SHIP), document("fr", FRENCH)])
    settings(dataset)
    (warning,) = checks(build(dataset, "translated"))["pending_translations"].examples
    assert "1 document in fra is pending" in warning and "--install Helsinki-NLP/opus-mt-fr-de`" in warning
    assert "Helsinki-NLP/opus-mt-fr-de" in [it.name for it in lake.models() if not it.installed]
    assert list(translate(dataset)) == ["en"]
    settings(dataset, models={"default": TRANSLATOR})
    (warning,) = checks(build(dataset, "translated"))["pending_translations"].examples
    assert "google-t5/t5-small does not translate fra into deu" in warning
    settings(dataset, keep=["fr"])
    assert not checks(build(dataset, "translated"))["pending_translations"].failures


def test_the_models_to_install_follow_the_settings_without_a_build(lake, dataset):
    dataset.import_entities([document("de", GERMAN), document("fr", FRENCH)])
    configure(dataset, "translate: {to: de}")
    translate(dataset)
    configure(dataset, "translate: {to: es, keep: [fr]}")
    assert [it.name for it in lake.models() if "opus" in it.name] == ["Helsinki-NLP/opus-mt-de-es"]


def test_a_machine_without_the_models_and_turning_it_off_lose_no_translation(dataset, monkeypatch, tmp_path):
    dataset.import_entities([document("a", SHIP), document("b", MONEY)])
    settings(dataset)
    found = translate(dataset)
    with monkeypatch.context() as bare:
        bare.setenv("LAKEHOUSE_MODELS", str(tmp_path))
        assert not dataset.project.run("translated", dataset.folder).is_stale
        assert translate(dataset, force=True) == found
    with pytest.raises(InvalidInput, match="remove `translate`"):
        dataset.delete_origin("analyze:translation")
    configure(dataset, "title: Test")
    dataset.import_entities([document("a", SHIP), document("b", "It was a lot of money.")], replace=True)
    assert translate(dataset) == {"a": found["a"]}
    dataset.delete_origin("analyze:translation")
    assert translate(dataset) == {} and not dataset.project.run("translated", dataset.folder).is_stale


def test_another_target_replaces_the_translation_and_tells_the_index_queue(dataset):
    dataset.import_entities([document("a", SHIP)])
    settings(dataset)
    translate(dataset)
    settings(dataset, to="fr")
    assert "navire" in translate(dataset)["a"] and current(dataset)["a"]["translatedLanguage"] == ["fra"]
    assert [dataset.folder.storage.read_json(key)["ids"] for key in dataset.folder.storage.keys("queue")] == [["a"]] * 2


def test_a_killed_run_resumes_and_tasks_are_plain_data_without_text(dataset, given, monkeypatch):
    monkeypatch.setattr(translation, "TASK_SENTENCES", 2)
    monkeypatch.setattr(memory, "STEP_SENTENCES", 1)
    dataset.import_entities([document("a", f"{SHIP} {MONEY} It was a lot. {SHIP}")])
    settings(dataset)
    run = dataset.project.run("translated", dataset.folder)
    first, second = json.loads(tasks := json.dumps(list(run.stage.plan(run))))
    assert "harbour" not in tasks
    run.prepare(second)
    next(translation.Translation(run).memory.learn(pl.DataFrame(first, memory.SENTENCE)))
    assert len(given) == 2
    assert translate(dataset)["a"].count("Hafen") == 2 and len(given) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{to: klingonese}", r"translate\.to: \"klingonese\" is no language"),
        ("{to: en, keep: [xyzzy]}", r"translate\.keep: "),
        ("{to: en, models: {de: 'a b'}}", r"translate\.models: \"a b\" is not a model name"),
        ("{models: {de: a/b}}", "translate: say which language"),
    ],
)
def test_a_wrong_setting_is_refused(dataset, text, message):
    dataset.import_entities([document("a", SHIP)])
    configure(dataset, f"translate: {text}")
    with pytest.raises(InvalidInput, match=rf"test/config\.yml: {message}"):
        translate(dataset)

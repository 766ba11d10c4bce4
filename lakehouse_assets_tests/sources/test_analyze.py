"""The analyzer over a dataset: what it writes, what it links, and what it does not do twice."""

import json
import subprocess
import sys

import polars as pl
import pytest

from lakehouse_assets import InvalidInput
from lakehouse_assets.lake.queue import Queue
from lakehouse_assets.sources import analyze
from lakehouse_assets.sources.analyze import analysis, findings, reader, tasks
from lakehouse_assets.sources.analyze.stage import TAG
from lakehouse_assets.sources.edits import deletes
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.texts import commits
from lakehouse_assets.statements import writer
from lakehouse_assets.statements.translog import Translog
from lakehouse_assets_tests.support import build, configure, current, entity

IBAN = "DE89370400440532013000"
LETTER = "Thomas Richardson paid Northwind Trading Ltd in Sweden, to the account DE89 3704 0044 0532 0130 00."
GERMAN = "Der Vertrag wurde gestern von Katharina Schneider in Berlin unterschrieben."


def document(id, text, **properties):
    return entity(id, "PlainText", bodyText=text, **properties)


def analyse(dataset):
    build(dataset, "analyzed")
    return current(dataset)


def of_schema(dataset, schema):
    return [found.properties for found in dataset.entities(schema)]


def mentions(dataset):
    return sorted(found["name"][0] for found in of_schema(dataset, "Mention"))


def announced(dataset):
    """The ids on the index queue, which this empties."""
    storage = dataset.folder.storage
    keys = Queue(storage).waiting()
    ids = {id for key in keys for id in storage.read_json(key)["ids"]}
    storage.delete(keys)
    return ids


def stored_findings(dataset):
    storage = dataset.folder.storage
    return str([pl.read_parquet(storage.read(key)).to_dicts() for key in storage.keys("analysis")])


@pytest.fixture
def texts_read(monkeypatch):
    """Every text that reaches the models in this process."""
    seen, real_read = [], reader.read

    def read(configured, texts, given):
        seen.extend(texts)
        return real_read(configured, texts, given)

    monkeypatch.setattr(reader, "read", read)
    return seen


@pytest.fixture
def own_models(tmp_path, monkeypatch):
    """An empty models folder, and a way to put the real models there under any name."""
    real = {name: installed.find(name).path for name in installed.REQUIRED}
    monkeypatch.setenv("LAKEHOUSE_MODELS", str(tmp_path))

    def provide(*names):
        for name in names:
            (tmp_path / name).symlink_to(real.get(name, real[installed.MULTILINGUAL]))

    return provide


def test_a_document_gets_its_language_names_mentions_and_accounts(any_dataset):
    any_dataset.import_entities([document("d", f"{LETTER} DE00370400440532013000 is wrong.")])
    assert any_dataset.make().warnings == []
    found = current(any_dataset)["d"]
    assert (found["detectedLanguage"], found["detectedCountry"], found["ibanMentioned"]) == (["eng"], ["se"], [IBAN])
    assert (found["peopleMentioned"], found["companiesMentioned"]) == (["Thomas Richardson"], ["Northwind Trading Ltd"])
    assert of_schema(any_dataset, "BankAccount") == [{"iban": [IBAN], "country": ["de"], "proof": ["d"]}]
    made = {(*each["name"], *each["detectedSchema"], *each["document"]) for each in of_schema(any_dataset, "Mention")}
    assert made == {("Thomas Richardson", "Person", "d"), ("Northwind Trading Ltd", "Organization", "d")}


def test_a_given_language_is_not_detected(dataset):
    dataset.import_entities([document("given", GERMAN, language="deu"), document("open", GERMAN)])
    found = analyse(dataset)
    assert ("detectedLanguage" in found["given"], found["open"]["detectedLanguage"]) == (False, ["deu"])


def test_an_entity_that_becomes_known_is_linked_without_ner_and_not_kept_alive(dataset, texts_read):
    dataset.import_entities([document("d", LETTER)])
    analyse(dataset)
    dataset.import_entities([entity("p", name="Thomas Richardson")], "register")
    assert analyse(dataset)["p"]["proof"] == ["d"]
    assert mentions(dataset) == ["Northwind Trading Ltd"]
    dataset.import_entities([entity("q", name="Someone Else")], "register", replace=True)
    assert "p" not in analyse(dataset)
    assert mentions(dataset) == ["Northwind Trading Ltd", "Thomas Richardson"]
    assert texts_read == [LETTER]


def test_unchanged_text_is_never_analysed_twice(dataset, texts_read):
    dataset.import_entities([document("a", LETTER), document("copy", LETTER)])
    assert announced(dataset) == set() and set(analyse(dataset)) == announced(dataset)
    dataset.import_entities([entity("unrelated", name="Someone Else")])
    version = Translog(dataset.folder).version
    analyse(dataset)
    assert (Translog(dataset.folder).version, announced(dataset)) == (version, set())
    dataset.import_entities([document("b", GERMAN)])
    analyse(dataset)
    assert texts_read == [LETTER, GERMAN]
    assert {"a", "b"} & announced(dataset) == {"b"}


def test_a_changed_text_replaces_the_results(dataset):
    dataset.import_entities([document("d", LETTER)])
    analyse(dataset)
    dataset.import_entities([document("d", GERMAN)], replace=True)
    assert analyse(dataset)["d"]["detectedLanguage"] == ["deu"]
    assert (mentions(dataset), of_schema(dataset, "BankAccount")) == (["Katharina Schneider"], [])
    assert "Richardson" not in stored_findings(dataset)


def test_a_deleted_document_takes_its_results_but_not_a_shared_account(dataset):
    dataset.import_entities([document("a", LETTER), document("b", f"Please pay to {IBAN} today.")])
    analyse(dataset)
    deletes.entities(dataset.folder, ["a"])
    assert "a" not in analyse(dataset)
    assert mentions(dataset) == []
    assert [found["proof"] for found in of_schema(dataset, "BankAccount")] == [["b"]]
    dataset.import_entities([document("a", LETTER)])
    assert analyse(dataset)["a"]["ibanMentioned"] == [IBAN]
    dataset.import_entities([entity("p")], replace=True, allow_shrink=True)
    assert list(analyse(dataset)) == ["p"]


def test_a_deleted_mention_stays_deleted(dataset):
    dataset.import_entities([document("d", GERMAN)])
    deletes.entities(dataset.folder, list(set(analyse(dataset)) - {"d"}))
    dataset.import_entities([entity("p", name="Someone Else")])
    assert set(analyse(dataset)) == {"d", "p"}


def test_forget_removes_the_findings_of_deleted_documents(any_dataset):
    any_dataset.import_entities([document("a", LETTER), document("b", GERMAN)])
    analyse(any_dataset)
    deletes.entities(any_dataset.folder, ["a"])
    tasks.forget(any_dataset.folder)
    assert ("Richardson" in stored_findings(any_dataset), "Schneider" in stored_findings(any_dataset)) == (False, True)


def test_pages_count_only_for_a_document_without_its_own_text(dataset, texts_read):
    dataset.import_entities(
        [
            entity("whole", "Pages", bodyText=LETTER),
            entity("whole-1", "Page", document="whole", bodyText=LETTER[:40]),
            entity("bare", "Pages", fileName="scan.pdf"),
            entity("bare-1", "Page", document="bare", bodyText=GERMAN),
        ]
    )
    assert analyse(dataset)["bare"]["peopleMentioned"] == ["Katharina Schneider"]
    assert sorted(texts_read) == [GERMAN, LETTER]


def test_html_and_entities_that_are_no_documents_are_analysed(dataset):
    markup = "<style>p {color: Red}</style><p>We paid <b>Smith</b> &amp; Sons Ltd today.</p>"
    dataset.import_entities([entity("h", "HyperText", bodyHtml=markup), entity("n", "Note", description=GERMAN)])
    assert dataset.make().warnings == []
    assert (mentions(dataset), current(dataset)["n"]["peopleMentioned"]) == (
        ["Smith & Sons Ltd"],
        ["Katharina Schneider"],
    )


def test_a_run_that_dies_after_its_commit_still_tells_the_indexer(dataset, texts_read):
    dataset.import_entities([document("d", LETTER)])
    batches = analysis.Analysis(dataset.project.run("analyzed", dataset.folder)).batches()
    writer.commit(dataset.folder, next(batches))
    batches.close()
    assert announced(dataset) == set()
    assert set(analyse(dataset)) == announced(dataset)
    assert texts_read == [LETTER]


def test_planned_tasks_can_be_worked_elsewhere_and_are_not_done_again(any_dataset, monkeypatch, texts_read):
    monkeypatch.setattr(tasks, "TASK_BYTES", 1)
    any_dataset.import_entities([document("a", LETTER), document("b", GERMAN)])
    first, second = json.loads(json.dumps(analyze.plan(any_dataset.folder)))
    analyze.work(any_dataset.folder, first)
    assert analyze.plan(any_dataset.folder) == [second]
    analyse(any_dataset)
    assert (len(mentions(any_dataset)), sorted(texts_read)) == (3, [GERMAN, LETTER])


def test_workers_and_small_commits_give_the_same_results(lake, monkeypatch, texts_read):
    documents = [document(f"d{n}", f"{n}. {LETTER if n % 2 else GERMAN}") for n in range(12)]
    for name in ("one", "many"):
        lake.dataset(name).import_entities(documents)
    expected = analyse(lake.dataset("one"))
    monkeypatch.setenv("LAKEHOUSE_WORKERS", "2")
    monkeypatch.setattr(tasks, "IN_PROCESS_BYTES", 10)
    monkeypatch.setattr(analysis, "LINK_BYTES", 800)
    monkeypatch.setattr(commits, "COMMIT_BYTES", 1)
    many = lake.dataset("many")
    assert analyse(many) == expected
    assert Translog(many.folder).version > Translog(lake.dataset("one").folder).version
    assert (len(texts_read), len(list(many.folder.storage.keys(findings.FOLDER)))) == (12, 1)


def test_without_models_documents_stay_pending_and_the_run_names_the_command(dataset, own_models):
    dataset.import_entities([document("d", LETTER)])
    for _ in range(2):
        (warning,) = dataset.make().warnings
        assert "1 document is pending" in warning and "`lakehouse models --install lid.176.ftz xx_" in warning
    assert (mentions(dataset), analyze.plan(dataset.folder)) == ([], [])
    own_models(*installed.REQUIRED)
    assert dataset.make().warnings == []
    assert len(mentions(dataset)) == 2


@pytest.mark.parametrize(
    ("settings", "name"),
    [("title: Test", "de_core_news_lg"), ("analyze: {models: {de: de_own_model}}", "de_own_model")],
)
def test_a_language_falls_back_until_its_model_is_there_and_then_only_its_texts_are_read(
    dataset, own_models, texts_read, settings, name
):
    own_models(*installed.REQUIRED)
    dataset.import_entities([document("en", LETTER), document("de", GERMAN)])
    configure(dataset, settings)
    assert analyse(dataset)["de"]["peopleMentioned"] == ["Katharina Schneider"]
    (warning,) = dataset.folder.tags.get(TAG)["warnings"]
    assert "1 document in deu fell back to the multilingual model" in warning and f"--install {name}" in warning
    own_models(name)
    analyse(dataset)
    assert (dataset.folder.tags.get(TAG)["warnings"], texts_read[2:]) == ([], [GERMAN])
    assert stored_findings(dataset).count("Schneider") == 1


def test_a_language_that_the_multilingual_model_never_saw_is_reported(dataset):
    dataset.import_entities([document("d", "Sopimus allekirjoitettiin eilen Helsingissä kaikkien läsnä ollessa.")])
    assert analyse(dataset)["d"]["detectedLanguage"] == ["fin"]
    assert "1 document in fin fell back" in dataset.folder.tags.get(TAG)["warnings"][0]


@pytest.mark.parametrize("setting", ["{klingonese: de_core_news_sm}", "{de: a model}"])
def test_a_wrong_model_setting_is_refused(dataset, setting):
    dataset.import_entities([document("d", LETTER)])
    configure(dataset, f"analyze: {{models: {setting}}}")
    with pytest.raises(InvalidInput, match=r"test/config\.yml: analyze\.models"):
        analyse(dataset)


def test_analysis_can_be_turned_off(dataset):
    dataset.import_entities([document("d", LETTER)])
    configure(dataset, "analyze: {enabled: false}")
    assert analyse(dataset) == {"d": {"bodyText": [LETTER]}}


def test_a_dataset_without_text_loads_no_model_and_an_unchanged_one_no_engine(dataset):
    dataset.import_entities([entity("c", "Company", name="Acme Ltd", notes=LETTER)])

    script = f"""
import sys
from lakehouse_assets import Lake
Lake({dataset.folder.lake.storage.uri!r}).make()
print(*sorted({{"spacy", "fasttext", "kreuzberg", "polars", "followthemoney"}} & set(sys.modules)))"""
    loaded = [subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2)]
    assert loaded == [["followthemoney", "polars"], []]

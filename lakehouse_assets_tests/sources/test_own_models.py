"""Models that users bring in a folder, of each family that can be converted."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from lakehouse_assets import InvalidInput, LakeError
from lakehouse_assets.search.vectors.embedder import Embedder
from lakehouse_assets.sources.analyze.tagger import Tagger
from lakehouse_assets.sources.models import conversion, copies, installed
from lakehouse_assets.sources.models.installed import Card, Model
from lakehouse_assets.sources.translation.translator import Translator
from lakehouse_assets_tests import tiny_models
from lakehouse_assets_tests.support import build, checks, configure, current, entity

TEXT = "Geld und Schiff oder Vertrag"
IDS = torch.tensor([[0, 4, 9, 5, 10, 6, 2]])


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    return tiny_models.marian(tmp_path_factory.mktemp("models") / "opus")


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    real = {name: installed.find(name).path for name in installed.REQUIRED}
    (folder := tmp_path / "installed").mkdir()
    for name, path in real.items():
        (folder / name).symlink_to(path)
    monkeypatch.setenv("LAKEHOUSE_MODELS", str(folder))


def converted(source):
    target = source.with_name("converted")
    return Model(target, "tiny", conversion.convert(source, target, Card("./tiny", "", "1")))


def test_a_marian_folder_translates_once_it_is_installed(lake, dataset, marian, own_folder):
    dataset.import_entities([entity("d", "PlainText", bodyText=TEXT, language="deu")])
    configure(dataset, f"translate: {{to: en, models: {{de: {marian}}}}}")
    (warning,) = checks(build(dataset, "translated"))["pending_translations"].examples
    assert f"`lakehouse models --install {marian}`" in warning
    assert [(it.use, it.installed) for it in lake.models(str(marian), install=True)] == [("translation", True)]
    assert not checks(build(dataset, "translated"))["pending_translations"].failures
    assert current(dataset)["d"]["translatedText"] == ["money and ship or contract"]
    configure(dataset, f"translate: {{to: fr, models: {{de: {marian}}}}}")
    (warning,) = checks(build(dataset, "translated"))["pending_translations"].examples
    assert "does not translate deu into fra" in warning
    assert current(dataset)["d"]["translatedLanguage"] == ["eng"]


def test_a_sentence_beyond_the_limit_of_the_model_loses_no_word(marian):
    words = [*tiny_models.WORDS] * 5
    done = Translator(converted(marian)).translate([" ".join(words)], [])
    assert [text.split() for text in done.values()] == [[tiny_models.WORDS[word] for word in words]]


def test_a_model_that_never_ends_a_translation_leaves_the_words_as_they_are(marian, tmp_path):
    babbler = tiny_models.transformers.MarianMTModel.from_pretrained(marian)
    babbler.final_logits_bias[0, 0] = -1000
    babbler.save_pretrained(folder := shutil.copytree(marian, tmp_path / "babbler"))
    assert Translator(converted(folder)).translate([TEXT], []) == {TEXT: TEXT}


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "xlm-roberta", "camembert"])
def test_a_token_classifier_marks_what_it_does_in_transformers(tmp_path, kind):
    labels = ["O", "B-PER", "B-ORG", "B-LOC"]
    original = tiny_models.encoder(tmp_path / "tiny", kind, labels)
    expected = [labels[number] for number in original(IDS).logits[0, 1:-1].argmax(-1)]
    kinds = {"B-PER": "Person", "B-ORG": "Organization", "B-LOC": "Place"}
    found = Tagger(converted(tmp_path / "tiny")).spans([TEXT])[TEXT]
    assert found and [(TEXT[start:end], own) for start, end, own in found] == [
        (word, kinds[label]) for word, label in zip(TEXT.split(), expected, strict=True) if label != "O"
    ]


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_a_sentence_model_gives_the_vector_that_it_does_in_transformers(tmp_path, kind):
    expected = tiny_models.encoder(tmp_path / "tiny", kind)(IDS)[0][0, 0].detach().numpy()
    (found,) = Embedder(converted(tmp_path / "tiny")).vectors([TEXT])
    assert found @ expected / np.linalg.norm(expected) > 0.999


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_model_runs_no_code_of_its_own(tmp_path):
    tiny_models.encoder(folder := tmp_path / "tiny", "bert", ["O", "B-PER"])
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": dict.fromkeys(["AutoConfig", "AutoModel", "AutoModelForTokenClassification"], "own.Own")}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    assert converted(folder).card.use == "names"
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Trap(tmp_path / "ran"), protocol=2))
    with pytest.raises(InvalidInput, match="can't be used"):
        converted(folder)
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_converted_says_why(tmp_path):
    tiny_models.encoder(folder := tmp_path / "tiny", "bert")
    (folder / "modules.json").write_text('[{"path": "1_Pooling", "type": "Pooling"}, {"path": "2", "type": "Dense"}]')
    with pytest.raises(InvalidInput, match="it needs Dense"):
        converted(folder)
    (folder / "config.json").write_text('{"model_type": "deberta-v2"}')
    with pytest.raises(InvalidInput, match='its type is "deberta-v2", and only these run here: bert'):
        converted(folder)


def test_a_spacy_folder_is_installed_again_when_it_has_changed(lake, tmp_path, own_folder):
    name = str(shutil.copytree(installed.find(installed.MULTILINGUAL).path, tmp_path / "mine"))
    lake.models(name, install=True)
    first = installed.find(name)
    assert not copies.has_changed(name) and name in [it.name for it in lake.models()]
    (tmp_path / "mine/ner/notes").write_text("trained again")
    lake.models(name + "/", install=True)
    assert installed.find(name).identity != first.identity
    with pytest.raises(LakeError, match="is no folder here"):
        lake.models(str(tmp_path / "absent"), install=True)

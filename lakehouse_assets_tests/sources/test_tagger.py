"""A real token classifier as the model for names."""

import polars as pl
import pytest

from lakehouse_assets import InvalidInput
from lakehouse_assets.sources.analyze.tagger import Tagger
from lakehouse_assets.sources.models import installed
from lakehouse_assets_tests.support import TAGGER, TRANSLATOR, build, configure, current, entity, model


@pytest.fixture(scope="module")
def tagger():
    return Tagger(installed.find(model(TAGGER)))


def marked(tagger, text):
    return [(text[start:end], kind) for start, end, kind in tagger.spans([text])[text]]


def test_names_are_whole_words_at_the_right_place(tagger):
    text = "😀 Yesterday  Wojciech Szczepański-Brzęczyk left Glencore and flew home to Zürich."
    assert marked(tagger, text) == [
        ("Wojciech Szczepański-Brzęczyk", "Person"),
        ("Glencore", "Organization"),
        ("Zürich", "Place"),
    ]


def test_a_text_of_several_windows_gives_each_name_once_wherever_they_meet(tagger):
    names = [f"{first} Vasilakou" for first in ("Eleni", "Maria", "Thomas", "Katharina")] * 13
    text = " ".join(f"Then {name} signed the {'second ' * (number % 3)}paper." for number, name in enumerate(names))
    assert len(tagger._encoder.tokenizer.encode(text)) > 512
    assert marked(tagger, text) == [(name, "Person") for name in names]


def test_a_dataset_takes_it_for_one_language(dataset):
    english, german = (
        "Nkechi Okafor sold the ship to Trafigura.",
        "Der Vertrag wurde von Hans Schneider unterschrieben.",
    )
    dataset.import_entities(
        [entity("en", "PlainText", bodyText=english, language="eng"), entity("de", "PlainText", bodyText=german)]
    )
    configure(dataset, f"analyze: {{models: {{en: {model(TAGGER)}}}}}")
    build(dataset, "analyzed")
    found = current(dataset)
    assert (found["en"]["peopleMentioned"], found["en"]["companiesMentioned"]) == (["Nkechi Okafor"], ["Trafigura"])
    assert found["de"]["peopleMentioned"] == ["Hans Schneider"]
    (key,) = dataset.folder.storage.keys("analysis/findings")
    assert "bert-base-NER" in str(pl.read_parquet(dataset.folder.storage.read(key))["model"].to_list())


def test_a_model_for_something_else_is_refused(dataset):
    dataset.import_entities([entity("d", "PlainText", bodyText="Some text")])
    configure(dataset, f"analyze: {{models: {{en: {model(TRANSLATOR)}}}}}")
    with pytest.raises(InvalidInput, match=r"test/config\.yml: analyze\.models: .* is a model for translation"):
        build(dataset, "analyzed")

import gzip
import io
import json

import pytest
from nomenklatura.db import Session
from nomenklatura.resolver import Linker, Resolver
from sqlalchemy import create_engine

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.resolver import judgements
from lakehouse_assets.resolver.decisions import decide
from lakehouse_assets_tests.support import SAMPLES, current, entity, lines, needs_samples

MERGE = ["b", "a", "positive", 1, "ann", "2024-01-01T10:00"]


def load(dataset, text):
    return judgements.load(dataset.folder, io.BytesIO(text.encode()), "dump")


def test_a_dump_goes_through_nomenklaturas_resolver_and_back(lake, dataset, tmp_path):
    people = [entity(id_, name=id_) for id_ in ["a", "b", "c", 'd"ü']]
    dataset.import_entities(people)
    for decision in [("a", "b", "positive"), ("b", "c", "positive"), ("a", "c", "negative"), ("a", 'd"ü', "unsure")]:
        decide(dataset.folder, *decision, user="Zoë")
    (tmp_path / "ours").write_text("".join(judgements.dump(dataset.folder)))
    resolver = Resolver(Session(create_engine("sqlite://")), create=True)
    resolver.load(tmp_path / "ours")
    assert {resolver.get_canonical(person["id"]) for person in people} == set(current(dataset))
    assert [resolver.get_judgement("b", other).value for other in ("c", 'd"ü')] == ["negative", "unsure"]
    assert {edge.user for edge in resolver.all_edges()} == {"Zoë"}

    resolver.dump(tmp_path / "theirs")
    (copy := lake.dataset("copy")).import_entities(people)
    load(copy, (tmp_path / "theirs").read_text())
    assert current(copy) == current(dataset)


def test_loading_a_dump_again_does_not_undo_later_decisions(dataset):
    dataset.import_entities([entity("a"), entity("b")])
    assert load(dataset, lines(MERGE)) == 1
    assert load(dataset, "".join(judgements.dump(dataset.folder))) == 0
    decide(dataset.folder, "a", "b", "negative")
    assert load(dataset, lines(MERGE)) == 0
    assert set(current(dataset)) == {"a", "b"}


def test_suggestions_and_deleted_edges_are_not_decisions(dataset):
    assert load(dataset, lines(["b", "a", "no_judgement", 0.5, "ann", "2024"], [*MERGE, "2025"])) == 0
    assert load(dataset, "") == 0


@pytest.mark.parametrize(
    "line",
    [
        "{broken",
        '{"left": "a"}',
        '["a", "a", "positive", null, "ann", null]',
        '["a", "b", "maybe", null, "ann", null]',
        '["a", "b", "positive", NaN, "ann", null]',
        '["a", "b", "positive", null, {}, null]',
        '["a", "b", "positive", null, "\\ud800", null]',
    ],
)
def test_a_dump_with_a_bad_line_is_refused_whole(dataset, line):
    dataset.folder.create()
    with pytest.raises(InvalidInput, match="dump, line 2 is not a judgement"):
        load(dataset, lines(MERGE) + line)
    assert list(judgements.dump(dataset.folder)) == []


@needs_samples
def test_opensanctions_judgements_give_the_linkers_canonical_ids(dataset):
    path = SAMPLES / "statements" / "resolver_opensanctions_2021.ijson.gz"
    with path.open("rb") as stream:
        assert judgements.load(dataset.folder, stream, path.name) == 43_057
    linker = Linker({})
    for left, right, verdict, *_ in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        if verdict == "positive":
            linker.add(left, right)
    expected = {id_: canonical for id_, canonical in linker.mappings() if id_ != canonical}
    assert dict(dataset.snapshot().links.table.iter_rows()) == expected

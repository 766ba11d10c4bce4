import dagster as dg
import pytest

from benchmarks.xref import planted, quality
from lakehouse_assets import build_definitions
from lakehouse_assets.errors import InvalidInput, LakeError, NotFound
from lakehouse_assets.matching import blocking, scoring
from lakehouse_assets.matching.candidates import candidates, saved
from lakehouse_assets.matching.xref import xref
from lakehouse_assets.processes import Pool
from lakehouse_assets.resolver.decisions import decide
from lakehouse_assets_tests.support import current, entity


def pairs(dataset):
    return {frozenset([found.left["id"], found.right["id"]]) for found in candidates(dataset.folder)}


def sets(*texts):
    return set(map(frozenset, texts))


def namesakes(dataset, ids):
    dataset.import_entities([entity(id_, name="Nora Ejemplo") for id_ in ids])
    return dataset


def test_finds_duplicates_however_they_are_written(dataset, tiny_ranges):
    duplicates = [
        ("Person", {"name": "Margarete Lindqvist"}, {"name": "Margarete Lindqvsit"}),
        ("Person", {"name": "Oscar de la Renta"}, {"name": "RENTA, Oscar de la"}),
        ("Person", {"name": "Анатолий Текулович"}, {"name": "Anatolij Tekulowitsch"}),
        ("Person", {"name": "Γιώργος Παπαδόπουλος"}, {"name": "Giorgos Papadopoulos"}),
        ("Person", {"name": "Viktor Olegovich Brandt"}, {"name": "Viktor Brandt"}),
        ("Company", {"name": "Nordwind GmbH"}, {"name": "Nordwind Gesellschaft mit beschränkter Haftung"}),
        ("Company", {"name": "ООО Ромашка"}, {"name": "Romashka LLC"}),
        ("Company", {"name": "Alpha", "leiCode": "529900T8BM49AURSDO55"}, {"leiCode": "529900T8BM49AURSDO55"}),
        ("Vessel", {"name": "Ocean Star"}, {"name": "OCEAN STAR"}),
        ("Address", {"full": "12 Harbour Road, Limassol"}, {"full": "Harbour Road 12, Limassol"}),
    ]
    alike = [
        entity(f"{n}{side}", schema, **values)
        for n, (schema, *two) in enumerate(duplicates)
        for side, values in zip("ab", two, strict=True)
    ]
    unlike = [entity("x", "Company", name="Margarete Lindqvist"), entity("y", name="Margarete Olsen"), entity("z")]
    dataset.import_entities(alike + unlike)
    xref(dataset.folder)
    assert pairs(dataset) == {frozenset([f"{n}a", f"{n}b"]) for n in range(len(duplicates))}


def test_finds_nearly_all_planted_duplicates(dataset):
    entities, truth = planted(4000, seed=11)
    dataset.import_entities(entities)
    xref(dataset.folder)
    recall, precision = quality(pairs(dataset), truth)
    assert recall >= 0.95
    assert precision >= 0.9
    scores = [found.score for found in candidates(dataset.folder)]
    assert scores == sorted(scores, reverse=True)
    assert xref(dataset.folder, limit=3).candidates == len(pairs(dataset)) == 3


def test_worker_processes_give_the_same_scores(dataset, monkeypatch):
    dataset.import_entities(planted(300, seed=12)[0])
    xref(dataset.folder, algorithm="name-based")
    alone = saved(dataset.folder).pairs
    monkeypatch.setenv("LAKEHOUSE_WORKERS", "2")
    monkeypatch.setattr(scoring, "LARGE_INPUT", 2)
    monkeypatch.setattr(scoring, "BATCH", 3)
    monkeypatch.delattr("lakehouse_assets.matching.matcher.scores")
    xref(dataset.folder, algorithm="name-based")
    assert len(alone) > 5
    assert saved(dataset.folder).pairs.equals(alone)


def test_a_worker_that_dies_fails_the_run_and_saves_nothing(dataset, monkeypatch):
    monkeypatch.setenv("LAKEHOUSE_WORKERS", "2")
    monkeypatch.setattr(scoring, "LARGE_INPUT", 1)
    monkeypatch.setattr(Pool, "call", lambda *_, call=Pool.call: call(Pool("os", 1), "abort"))
    with pytest.raises(LakeError, match="crashed with SIGABRT"):
        xref(namesakes(dataset, "ab").folder)
    assert saved(dataset.folder) is None


def test_decided_pairs_do_not_return_even_through_a_cluster(any_dataset):
    xref(namesakes(any_dataset, "abcd").folder)
    assert len(pairs(any_dataset)) == 6
    decide(any_dataset.folder, "a", "c", "negative")
    merged = decide(any_dataset.folder, "a", "b", "positive").canonical_ids["a"]
    decide(any_dataset.folder, "c", "d", "unsure")
    assert pairs(any_dataset) == sets([merged, "d"])
    assert xref(any_dataset.folder).scored == 1
    assert pairs(any_dataset) == sets([merged, "d"])


@pytest.mark.parametrize("verdict", ["negative", "unsure"])
def test_an_automatic_merge_does_not_join_what_was_judged_apart(dataset, verdict):
    decide(namesakes(dataset, "abc").folder, "a", "c", verdict)
    assert xref(dataset.folder).merged == 0
    assert xref(dataset.folder, merge_above=0.9).merged == 1
    assert dataset.get("a").id != dataset.get("c").id
    assert (len(current(dataset)), pairs(dataset)) == (2, set())


def test_an_automatic_merge_leaves_contradictions_to_a_person(dataset):
    founded = [
        entity(id_, "Company", name="Tagune Ltd", incorporationDate=day) for id_, day in [("a", "1991"), ("b", "2009")]
    ]
    kinds = [entity(schema, schema, name="Morgan Stanley") for schema in ("Person", "LegalEntity", "Company")]
    namesakes(dataset, ["Q1", "Q2", "q"]).import_entities(founded + kinds)
    assert xref(dataset.folder, merge_above=0.9).merged == 2
    assert all(dataset.get(a).id != dataset.get(b).id for a, b in [("a", "b"), ("Person", "Company"), ("Q1", "Q2")])
    assert frozenset("ab") in pairs(dataset)


def test_more_copies_than_the_cap_still_become_one(dataset):
    found = xref(namesakes(dataset, [f"p{n}" for n in range(blocking.KEY_CAP * 3)]).folder, merge_above=0.9)
    assert found.scored < blocking.KEY_CAP * 3 * blocking.PARTNERS
    assert len(current(dataset)) == 1


def test_against_others_only_pairs_across_are_proposed(lake, dataset):
    namesakes(dataset, "ab"), namesakes(lake.dataset("one"), "x"), namesakes(lake.dataset("two"), "y")
    xref(dataset.folder, ["one", "two"])
    assert pairs(dataset) == sets("ax", "ay", "bx", "by")


def test_a_common_name_is_still_paired_across_datasets(lake, dataset, monkeypatch):
    monkeypatch.setattr(blocking, "KEY_CAP", 3)
    namesakes(dataset, "abcdef"), namesakes(lake.dataset("one"), "uvwxyz")
    xref(dataset.folder, ["one"])
    assert set().union(*pairs(dataset)) >= set("abcdef")


def test_a_retracted_entity_leaves_the_saved_candidates(dataset):
    xref(namesakes(dataset, "abc").folder)
    dataset.import_entities([entity(id_, name="Nora Ejemplo") for id_ in "ab"], replace=True)
    assert pairs(dataset) == sets("ab")


@pytest.mark.parametrize("entities", [[], [entity("p", "Payment", amount="1")], [entity("a"), entity("b")]])
def test_nothing_to_compare_gives_no_candidates(dataset, entities):
    dataset.import_entities(entities)
    assert xref(dataset.folder.create(), merge_above=0.9).candidates == 0
    assert pairs(dataset) == set()


def test_mistakes_are_named(dataset):
    folder = namesakes(dataset, "a").folder
    with pytest.raises(NotFound, match="no saved candidates"):
        candidates(folder)
    with pytest.raises(NotFound, match='no dataset "absent"'):
        xref(folder, ["absent"])
    for options, cause in [({"merge_above": 95}, "0 to 1"), ({"algorithm": "x"}, "logic-v2"), ({"limit": 0}, "limit")]:
        with pytest.raises(InvalidInput, match=cause):
            xref(folder, **options)


def test_the_dagster_job_merges_across_datasets(lake, dataset):
    namesakes(dataset, "a"), namesakes(lake.dataset("other"), "b")
    config = {"ops": {"find_duplicates": {"config": {"others": ["other"], "merge_above": 0.9}}}}
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("dataset", ["test"])
        result = build_definitions(lake.uri).resolve_job_def("xref").execute_in_process(config, instance, "test")
    assert result.success
    assert dataset.get("a").id == dataset.get("b").id != "a"

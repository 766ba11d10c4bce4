import io
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from followthemoney import ValueEntity
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from nomenklatura.resolver import Linker

from lakehouse_assets.errors import InvalidInput, NotFound
from lakehouse_assets.resolver import judgements
from lakehouse_assets.resolver.decisions import decide
from lakehouse_assets.resolver.graph import Graph
from lakehouse_assets_tests.support import configure, current, entity, exported, publish

IDS = ["a", "b", "m", "z", "müller", "Q7", "NK-own"]
_pairs = st.lists(st.sampled_from(IDS), min_size=2, max_size=2, unique=True)
_verdicts = st.sampled_from(["positive", "positive", "positive", "negative", "unsure"])
_numbers = count()
# Shrinking would build a dataset for each of hundreds of attempts.
_UNSHRUNK = [Phase.generate]


def people(dataset, ids):
    dataset.import_entities([entity(id_, name=f"Name {id_}") for id_ in ids])
    return dataset


def clusters(dataset):
    return sorted(sorted(name.removeprefix("Name ") for name in found["name"]) for found in current(dataset).values())


def linker_of(lines):
    standing = {(left, right): verdict for left, right, verdict, *_ in map(json.loads, lines)}
    linker = Linker({})
    for (left, right), verdict in standing.items():
        if verdict == "positive":
            linker.add(left, right)
    return linker


def assert_export_follows(dataset, linker):
    publish(dataset)
    found = exported(dataset)
    assert list(found) == sorted({linker.get_canonical(id_) for id_ in [*IDS, "link"]})
    for id_ in IDS:
        merged = found[linker.get_canonical(id_)]
        assert set(merged["referents"]) == linker.get_referents(merged["id"])
        assert set(merged["properties"]["name"]) == {f"Name {i}" for i in linker.connected_ids(id_) if i in IDS}
    assert found["link"]["properties"] == {"person": [linker.get_canonical("a")]}


def fresh(lake):
    dataset = lake.dataset(f"chain_{next(_numbers)}")
    dataset.import_entities([*(entity(i, name=f"Name {i}") for i in IDS), entity("link", "Family", person="a")])
    return dataset


@pytest.mark.parametrize("ranges", ["whole", "tiny_ranges"])
@settings(max_examples=5, phases=_UNSHRUNK)
@given(chain=st.lists(st.tuples(_pairs, _verdicts), min_size=3, max_size=10))
def test_exports_agree_with_the_linker_on_a_loaded_chain(lake, request, ranges, chain):
    if ranges != "whole":
        request.getfixturevalue(ranges)
    dataset = fresh(lake)
    lines = [json.dumps([*sorted(pair), verdict, None, "ann", "2024-01-01"]) for pair, verdict in chain]
    judgements.load(dataset.folder, io.BytesIO("\n".join(lines).encode()), "chain")
    assert_export_follows(dataset, linker_of(lines))


@settings(max_examples=4, phases=_UNSHRUNK)
@given(chain=st.lists(st.tuples(_pairs, _verdicts), min_size=4, max_size=7))
def test_exports_agree_with_the_linker_on_a_decided_chain(lake, tiny_ranges, chain):
    dataset = fresh(lake)
    for (left, right), verdict in chain:
        decided = decide(dataset.folder, left, right, verdict)
        linker = linker_of(judgements.dump(dataset.folder))
        assert decided.canonical_ids == {id_: linker.get_canonical(id_) for id_ in (left, right)}
    assert_export_follows(dataset, linker)


@settings(max_examples=300, phases=_UNSHRUNK)
@given(chain=st.lists(st.tuples(_pairs, _verdicts, st.booleans()), max_size=14))
def test_the_last_decision_holds_and_only_merged_entities_have_a_label(chain):
    graph = Graph([], [], lambda ids: ids - set(IDS), "ann")
    linker = Linker({})
    for (left, right), verdict, by_canonical_id in chain:
        left = linker.get_canonical(left) if by_canonical_id else left
        if left == right:
            continue
        before = linker
        graph.decide(left, right, verdict)
        linker = linker_of(graph.lines)
        assert (right in linker.connected_ids(left)) == (verdict == "positive")
        for id_ in IDS:
            members = set(linker.connected_ids(id_)) & set(IDS)
            assert linker.get_canonical(id_) == id_ if len(members) == 1 else linker.get_canonical(id_)[0] in "NQ"
            earlier = set(before.connected_ids(id_)) & set(IDS)
            assert members >= earlier if verdict == "positive" else members <= earlier


def test_merged_entities_around_a_third_have_both_names_and_referents(any_dataset):
    canonical = decide(people(any_dataset, "amz").folder, "a", "z", "positive").canonical_ids["a"]
    publish(any_dataset)
    found = exported(any_dataset)
    assert list(found) == [canonical, "m"]
    assert found[canonical]["properties"]["name"] == ["Name a", "Name z"]
    assert found[canonical]["referents"] == ["a", "z"]


def test_merging_both_ends_of_a_representation_is_flagged(dataset):
    people(dataset, "ab").import_entities([entity("r", "Representation", agent="a", client="b")])
    canonical = decide(dataset.folder, "a", "b", "positive").canonical_ids["a"]
    build = publish(dataset)
    found = exported(dataset)
    assert found["r"]["properties"] == {"agent": [canonical], "client": [canonical]}
    assert [ValueEntity.from_dict(line, cleaned=False).id for line in found.values()] == [canonical, "r"]
    assert build.counts["findings"]["self_references"] == 1


def test_undoing_a_merge_gives_both_their_ids_back(dataset):
    before = current(people(dataset, "ab"))
    decide(dataset.folder, "a", "b", "positive")
    undone = decide(dataset.folder, "b", "a", "negative")
    assert (undone.canonical_ids, undone.withdrawn) == ({"a": "a", "b": "b"}, [("b", "a")])
    assert current(dataset) == before


def test_parting_the_ends_of_a_chain_withdraws_one_merge_and_keeps_the_canonical_id(dataset):
    canonical = decide(people(dataset, "abc").folder, "a", "b", "positive").canonical_ids["a"]
    decide(dataset.folder, "b", "c", "positive")
    parted = decide(dataset.folder, "c", "a", "unsure")
    assert (parted.canonical_ids, parted.withdrawn) == ({"a": "a", "c": canonical}, [("b", "a")])
    assert decide(dataset.folder, "a", "b", "positive").overruled == [("a", "c")]


@pytest.mark.parametrize("leaving", "ab")
def test_an_entity_leaves_when_judged_against_its_canonical_id(dataset, leaving):
    canonical = decide(people(dataset, "abc").folder, "a", "b", "positive").canonical_ids["a"]
    decide(dataset.folder, "b", "c", "positive")
    decide(dataset.folder, leaving, canonical, "negative")
    assert set(current(dataset)) == {leaving, canonical}
    assert clusters(dataset) == sorted([[leaving], sorted(set("abc") - {leaving})])


def test_a_merge_that_came_with_the_statements_is_not_pretended_undone(dataset, tmp_path):
    rows = "entity_id,canonical_id,schema,prop,value\na,both,Person,name,A\nb,both,Person,name,B\n"
    (tmp_path / "merged.csv").write_text(rows)
    dataset.import_files(tmp_path / "merged.csv")
    with pytest.raises(InvalidInput, match="imported as one entity"):
        decide(dataset.folder, "a", "b", "negative")
    assert list(judgements.dump(dataset.folder)) == []


def test_an_unknown_id_is_refused_but_one_from_another_dataset_is_taken(lake, dataset):
    people(dataset, "a"), people(lake.dataset("other"), "b")
    with pytest.raises(NotFound, match='entity "typo"'):
        decide(dataset.folder, "a", "typo", "positive")
    with pytest.raises(InvalidInput, match="given twice"):
        decide(dataset.folder, "a", "a", "positive")
    assert dataset.get(decide(dataset.folder, "a", "b", "positive").canonical_ids["b"]).caption == "Name a"


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_collection_sees_its_childrens_judgements_only_if_they_are_shared(lake, is_shared):
    first, second, both = people(lake.dataset("first"), "a"), people(lake.dataset("second"), "b"), lake.dataset("both")
    configure(both, "children: [first, second]")
    lake.folder.storage.write("config.yml", f"shared_judgements: {is_shared}".encode())
    decide(first.folder, "a", "b", "positive")
    publish(first)
    publish(second)
    assert clusters(both) == ([["a", "b"]] if is_shared else [["a"], ["b"]])


def test_decisions_made_at_once_all_land(dataset):
    people(dataset, "abcd")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda other: decide(dataset.folder, "a", other, "positive"), "bcd"))
    assert clusters(dataset) == [list("abcd")]
    assert len(list(judgements.dump(dataset.folder))) == 4

"""The embedded index, and the commands that use it."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakehouse_assets import Lake
from lakehouse_assets.errors import LakeError
from lakehouse_assets.lake import layout
from lakehouse_assets.search import indexer
from lakehouse_assets_tests.support import configure, entity, lakehouse, publish

FILLER = "Lorem ipsum dolor sit amet. " * 40
CORPUS = [
    entity("muller", name="Jürgen Müller", email="j.m@example.org"),
    entity("plain", name=["Anna Muller", "Berta Strauß"]),
    entity("putin", name="Владимир Путин"),
    entity("latin", "Company", name="Putin & Sons (NOT Ltd.)"),
    entity("chaika", name="Юрий Чайка"),
    entity("xi", name="习近平"),
    entity("hindi", name="नरेन्द्र मोदी"),
    entity("decomposed", name="Jose\u0301 Łukasz"),
    entity("memo", "Pages", fileName="memo.pdf", bodyText=f"{FILLER}Überweisung an Müller\nin Zürich. {FILLER}"),
    entity("page", "Page", document="memo", bodyText="昨日、東京銀行に送金した。서울에서 만났다. ประเทศไทยสวย"),
    entity("web", "HyperText", bodyHtml="<p class='hidden'>Caf&eacute; Kranzler</p>"),
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    dataset = Lake(tmp_path_factory.mktemp("search")).dataset("test")
    dataset.import_entities(CORPUS)
    publish(dataset)
    return dataset


def found(dataset, query, **options):
    return sorted(hit.id for hit in indexer.search(dataset.folder, query, **options))


def release(dataset, **names):
    dataset.import_entities([entity(id, name=name) for id, name in names.items()], replace=True, allow_shrink=True)
    publish(dataset)


def file(dataset, key=layout.SEARCH):
    return Path(dataset.folder.storage.locate(key))


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("muller", "memo muller plain"),
        ("MÜLLER", "memo muller plain"),
        ("mueller juergen", "muller"),
        ("strauss", "plain"),
        ("Putin", "latin putin"),
        ("путин", "latin putin"),
        ("Putin, Vladimir", "putin"),
        ("yury chaika", "chaika"),
        ("Xi Jinping", "xi"),
        ("習近平", "xi"),
        ("東京", "page"),
        ("京東", ""),
        ("서울", "page"),
        ("ไทย", "page"),
        ("मोदी", "hindi"),
        ("josé lukasz", "decomposed"),
        ("j.m@example.org", "muller"),
        ("cafe", "web"),
        ("hidden", ""),
        ('"muller in zurich"', "memo"),
        ('"muller berta"', ""),
        ('putin NOT (ltd* "', "latin"),
        ("names:putin", ""),
        ("*", ""),
    ],
)
def test_text_is_found_across_accents_and_scripts(corpus, query, ids):
    assert found(corpus, query) == ids.split()


@given(st.text(st.one_of(st.sampled_from('"*^:(){}-+ \0¦'), st.characters(exclude_categories=[]))))
def test_no_query_is_a_syntax_error(corpus, text):
    assert set(found(corpus, f"kranzler {text}")) <= {"web"}


def test_a_hit_has_a_caption_and_a_snippet_of_the_original_text(corpus):
    (hit,) = indexer.search(corpus.folder, "zurich uberweisung")
    assert (hit.schema, hit.caption) == ("Pages", "memo.pdf")
    assert "Überweisung an Müller in Zürich." in hit.snippet
    assert hit.snippet[0] == hit.snippet[-1] == "…"
    assert len(hit.snippet) < 200
    assert indexer.search(corpus.folder, "東京")[0].document == "memo"


def test_names_outrank_text_and_the_limit_keeps_the_best(corpus):
    assert found(corpus, "muller", limit=2) == ["muller", "plain"]


def test_the_schema_filter_includes_descendants(corpus):
    assert found(corpus, "putin", schema="LegalEntity") == ["latin", "putin"]
    assert found(corpus, "putin", schema="organization") == ["latin"]
    assert found(corpus, "muller", schema="Document") == ["memo"]
    with pytest.raises(LakeError, match='did you mean "Person"'):
        found(corpus, "putin", schema="Persn")


def test_the_index_follows_the_deltas(any_dataset):
    release(any_dataset, a="Ann Müller", b="Bob Müller")
    assert found(any_dataset, "mueller") == ["a", "b"]
    release(any_dataset, a="Ann Schulz", b="Bob Müller", c="Cem Müller")
    release(any_dataset, a="Ann Schulz", c="Cem Müller")
    indexed = indexer.update(any_dataset.folder)
    assert (indexed.is_full_load, indexed.changes, indexed.entities) == (False, 3, 2)
    assert (found(any_dataset, "mueller"), found(any_dataset, "schulz")) == (["c"], ["a"])
    release(any_dataset, a="Ann Schulz", d="Dan")
    assert (found(any_dataset, "mueller"), found(any_dataset, "dan")) == ([], ["d"])
    assert not indexer.update(any_dataset.folder).is_changed


def test_deltas_leave_the_same_terms_as_a_full_load(dataset):
    def terms():
        indexer.update(dataset.folder)
        with closing(sqlite3.connect(file(dataset))) as sql:
            sql.execute("CREATE VIRTUAL TABLE temp.seen USING fts5vocab(main, terms, instance)")
            return sorted(sql.execute("SELECT id, col, term, offset FROM seen LEFT JOIN entities ON n = doc"))

    for entities in (CORPUS, CORPUS[:3], [entity("xi", name="Сергей"), *CORPUS[6:]]):
        dataset.import_entities(entities, replace=True, allow_shrink=True)
        publish(dataset)
        followed = terms()
    file(dataset).unlink()
    assert followed == terms()


@pytest.mark.parametrize("damage", ["gap", "delta", "index"])
def test_a_gap_or_damage_leads_to_a_full_load(dataset, damage):
    release(dataset, a="Ann", b="Bob")
    indexer.update(dataset.folder)
    if damage == "gap":
        release(dataset, a="Amy", b="Bob")
    release(dataset, a="Amy", c="Cem")
    if damage == "gap":
        file(dataset, layout.delta(dataset.versions()[-2].version)).unlink()
        publish(dataset)
    else:
        broken = file(dataset, layout.delta(dataset.versions()[-1].version) if damage == "delta" else layout.SEARCH)
        broken.write_bytes(broken.read_bytes()[:50])
    assert indexer.update(dataset.folder).is_full_load
    assert [found(dataset, name) for name in ("amy", "bob", "cem")] == [["a"], [], ["c"]]


def test_damage_that_only_a_query_meets_is_mended(dataset):
    release(dataset, a="Ann")
    indexer.update(dataset.folder)
    with closing(sqlite3.connect(file(dataset))) as sql:
        sql.execute("DROP TABLE texts")
    assert found(dataset, "ann") == ["a"]


def test_an_altered_export_is_not_indexed(dataset):
    release(dataset, a="Ann")
    file(dataset, layout.ENTITIES).write_text("")
    with pytest.raises(LakeError, match="run `lakehouse make test`"):
        found(dataset, "ann")


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_compressed_export_is_indexed_to_its_end(dataset, tiny_ranges, compression):
    configure(dataset, f"publish: {{compression: {compression}}}")
    release(dataset, **{f"p{number}": f"Ann {number}" for number in range(12)})
    assert len(found(dataset, "ann")) == 12


def test_a_copied_dataset_folder_goes_on_from_its_index(dataset, tmp_path):
    release(dataset, a="Ann")
    indexer.update(dataset.folder)
    shutil.copytree(dataset.folder.storage.uri, tmp_path / "other/test")
    copy = Lake(tmp_path / "other").dataset("test")
    assert not indexer.update(copy.folder).is_changed
    release(copy, a="Ann", b="Bob")
    assert indexer.update(copy.folder).changes == 1
    assert (found(copy, "bob"), found(dataset, "bob")) == (["b"], [])


def test_a_killed_update_leaves_a_whole_index_and_erase_leaves_no_text(lake, dataset):
    release(dataset, a="Ann")
    indexer.update(dataset.folder)
    before = file(dataset).read_bytes()
    release(dataset, a="Ann", b="Zebulon")
    script = f"""
import os
from lakehouse_assets import Lake
from lakehouse_assets.search import indexer
from lakehouse_assets.search.database import Database
Database.__len__ = lambda self: os.kill(os.getpid(), 9)
indexer.update(Lake({lake.uri!r}).dataset("test").folder)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert file(dataset).read_bytes() == before

    def holders():
        paths = [*file(dataset, "search").rglob("*"), *file(dataset, layout.STAGING).rglob("*")]
        return [path for path in paths if path.is_file() and b"Zebulon" in path.read_bytes()]

    assert holders()
    indexer.erase(dataset.folder)
    assert not holders()
    assert not file(dataset).exists()
    assert found(dataset, "zebulon") == ["b"]


def test_make_keeps_an_index_only_once_there_is_one(dataset):
    dataset.import_entities([entity("a", name="Ann")])
    dataset.make()
    assert not file(dataset).exists()
    assert found(dataset, "ann") == ["a"]
    dataset.import_entities([entity("b", name="Bob")])
    dataset.make()
    assert not indexer.update(dataset.folder).is_changed
    assert found(dataset, "bob") == ["b"]


def test_neither_a_build_without_an_index_nor_a_search_loads_the_engines(lake, dataset):
    def loaded(call):
        script = f"""
import sys
from lakehouse_assets import Lake
Lake({lake.uri!r}).dataset("test").{call}
print(*sorted({{"followthemoney", "polars", "requests", "icu"}} & set(sys.modules)))
"""
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    release(dataset, a="Ann")
    dataset.make()
    assert not {"followthemoney", "polars", "icu"} & {*loaded("make()")}
    indexer.update(dataset.folder)
    assert loaded("search('ann', 'Thing')") == ["icu"]


def test_the_commands_say_what_to_run(lake, dataset):
    dataset.import_entities([entity("a", name="Ann Müller")])
    unbuilt = lakehouse(lake, "search", "test", "ann", check=False)
    assert unbuilt.returncode == 1
    assert "run `lakehouse make test`" in unbuilt.stderr
    dataset.make()
    assert "holds 1 entity" in lakehouse(lake, "index", "test").stderr
    fresh = lakehouse(lake, "search", "test", "muller", "ann", "--schema", "Person", "--limit", "1")
    assert (json.loads(fresh.stdout)["snippet"], fresh.stderr) == ("Ann Müller", "")
    dataset.import_entities([entity("b", name="Bob")])
    behind = lakehouse(lake, "search", "test", "bob")
    assert behind.stdout == ""
    assert "run `lakehouse make test`" in behind.stderr

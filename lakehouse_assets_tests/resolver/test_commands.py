import gzip
import json

from click.testing import CliRunner

from lakehouse_assets.cli import matching
from lakehouse_assets.cli.base import cli
from lakehouse_assets.matching.candidates import Candidate
from lakehouse_assets_tests.support import entity


def run(lake, *arguments, **options):
    """In this process, which has the matcher loaded already."""
    return CliRunner().invoke(cli, ["--lake", lake.uri, *arguments], catch_exceptions=False, **options)


def test_from_xref_to_a_decision_to_a_dump(lake, dataset):
    dataset.import_entities([entity("a", name="Nora Ejemplo"), entity("b", name="Ejemplo, Nora")])
    found = run(lake, "xref", "test").stdout
    assert [json.loads(found)[side]["caption"] for side in ("left", "right")] == ["Nora Ejemplo", "Ejemplo, Nora"]
    assert run(lake, "candidates", "test").stdout == found

    assert run(lake, "decide", "test", "a", "b", "positive").stdout == f"{dataset.get('a').id}\n"
    assert run(lake, "candidates", "test").stdout == ""
    undone = run(lake, "decide", "test", "a", "b", "negative", "--user", "ann")
    assert (undone.stdout, undone.stderr) == ("a\nb\n", "Withdrew the merge of a and b.\n")

    dump = run(lake, "judgements", "test").stdout
    assert json.loads(dump)[:5] == ["b", "a", "negative", None, "ann"]
    assert (
        "1 new judgement" in run(lake, "judgements", "copy", "--load", "-", input=gzip.compress(dump.encode())).stderr
    )
    assert run(lake, "judgements", "copy").stdout == dump


def test_the_table_puts_shared_properties_on_the_same_line():
    left = entity("a", alias="N.", name="Nora", nationality="es")
    row = matching._side_by_side(Candidate(0.9, left, entity("b", nationality="pt", name="Norah")))
    assert row["left"].splitlines() == ["a (Person)", "name: Nora", "nationality: es", "alias: N."]
    assert row["right"].splitlines() == ["b (Person)", "name: Norah", "nationality: pt"]

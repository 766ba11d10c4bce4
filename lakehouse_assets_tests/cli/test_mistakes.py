"""Likely mistakes get one helpful sentence and a non-zero exit."""

import pytest

from lakehouse_assets_tests.support import ROOT, entity, lakehouse

MISTAKES = [
    (["import", "My Data", "sanctions.ftm.json"], '"my_data"'),
    (["import", "sanctions.ftm.json", "test"], "can't name a dataset"),
    (["import", "test", "absent.json"], "absent.json does not exist"),
    (["import", "test", "documents"], "lakehouse add"),
    (["import", "test", "register.csv"], "lakehouse map"),
    (["map", "test", "register.yml", "register.csv"], "the order is DATASET TABLE MAPPING"),
    (["make"], "--all"),
    (["make", "tset"], "it has test"),
    (["get", "test", "nobody"], "lakehouse search"),
    (["sql", "test", "SELECT * FROM entity"], "`statements` and `entities`"),
    (["delete", "test"], "--origin"),
    (["commit", "register.csv"], "lakehouse checkout"),
    (["undo", "test"], "no edit"),
]


@pytest.mark.parametrize(
    "arguments, help", MISTAKES, ids=lambda value: " ".join(value) if isinstance(value, list) else ""
)
def test_a_mistake_gets_one_line_that_helps(lake, dataset, arguments, help):
    dataset.import_entities([entity("a")])
    done = lakehouse(lake, *arguments, check=False, cwd=ROOT / "examples")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert help in done.stderr

"""SQL mappings against followthemoney's own, on SQLite and PostgreSQL."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
import sqlalchemy
import yaml
from followthemoney import model

from lakehouse_assets import LakeError
from lakehouse_assets_tests import postgres
from lakehouse_assets_tests.sources.test_mapping import merged, ours
from lakehouse_assets_tests.support import (
    BIN,
    SAMPLES,
    build,
    checks,
    current,
    holders,
    needs_samples,
    query,
    with_sources,
)

SETUP = """
    CREATE TABLE firm (id integer, name text, founded date, active boolean, land varchar(9), capital numeric(9, 2));
    CREATE TABLE stake (owner integer, asset integer, share float);
    INSERT INTO firm VALUES (1, ' Birch  Ltd', '2001-02-03', true, 'no', 12.5), (2, 'Total', NULL, true, 'de', 3),
        (3, 'Elm\nHoldings', '1999-12-31', false, NULL, NULL), (4, 'Oak', NULL, true, NULL, 1);
    INSERT INTO stake VALUES (1, 2, 50), (1, 3, 12.25), (3, 2, NULL), (4, 1, 1)
"""
MAPPING = """
register:
  queries:
    - database: ${REGISTER}
      tables: [{table: firm, alias: a}, {table: firm, alias: b}, stake]
      joins: [{left: a.id, right: stake.owner}, {left: b.id, right: stake.asset}]
      filters: {a.active: true, b.id: [1, 2, 3]}
      filters_not: {a.land: null}
      entities:
        owner: {schema: Company, key: a.id, properties: {name: {column: a.name}, country: {column: a.land}}}
        asset: {schema: Company, key: b.id, properties: {incorporationDate: {column: b.founded}}}
        link:
          schema: Ownership
          key_literal: link
          keys: [a.id, b.id]
          properties: {owner: {entity: owner}, asset: {entity: asset}, percentage: {column: share}}
    - database: ${REGISTER}
      table: firm
      filters_not: {name: Oak}
      entities:
        firm: {schema: Company, key: id, properties: {name: {column: name}, capital: {column: capital}}}
"""


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/register.db"
    else:
        with postgres.postgres() as url:
            yield url.replace("postgresql:", "postgresql+psycopg2:")


def execute(url, script):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        for statement in script.split(";"):
            connection.exec_driver_sql(statement)


def test_joins_and_filters_give_followthemoneys_entities(lake, database, tmp_path, monkeypatch):
    execute(database, SETUP)
    monkeypatch.setenv("REGISTER", database)
    (tmp_path / "m.yml").write_text(MAPPING)
    dataset = with_sources(lake, tmp_path, register={"database": "${REGISTER}", "mapping": "m.yml"})
    dataset.refresh()
    theirs = (
        it for rules in yaml.safe_load(MAPPING)["register"]["queries"] for it in model.map_entities(rules, "register")
    )
    assert ours(dataset) == merged(found.to_dict() for found in theirs) and len(ours(dataset)) == 5
    assert dataset.refresh()[0].written is None
    execute(database, "UPDATE stake SET share = 0.00004 WHERE asset = 3")
    assert dataset.refresh()[0].written.added == 1 and "0.00004" in str(current(dataset))

    execute(database, "ALTER TABLE firm RENAME COLUMN land TO lands")
    with pytest.raises(LakeError, match=r'column "a.land" \(did you mean "a.lands"'):
        dataset.refresh()
    execute(database, "DROP TABLE stake")
    with pytest.raises(LakeError, match='no table "stake"'):
        dataset.refresh()
    for password in ("wrong-s3cr3t", "at@s3cr3t") if postgres.PASSWORD in database else ():
        monkeypatch.setenv("REGISTER", database.replace(postgres.PASSWORD, password))
        error = dataset.refresh(check=False)[0].error
        assert "password" in error and "s3cr3t" not in error
    assert not holders(lake, postgres.PASSWORD) and not holders(lake, "s3cr3t")


def test_sqlite_may_hold_anything_in_any_column(dataset, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript(
            "CREATE TABLE t (id, born date, kind); "
            "INSERT INTO t VALUES (1, '', 1), ('b', '28.10.1988', '1'), (3, '2001-02-03', 1), (4, NULL, 2)"
        )
    (tmp_path / "m.yml").write_text(
        json.dumps({"queries": [query(properties={"birthDate": "born"}, table="t", filters={"kind": 1})]})
    )
    dataset.map(tmp_path / "a.db", tmp_path / "m.yml", "register")
    assert current(dataset) == {"1": {}, "3": {"birthDate": ["2001-02-03"]}, "b": {"birthDate": ["1988-10-28"]}}


@needs_samples
def test_the_kek_sample_equals_ftm_map(lake, tmp_path):
    folder = SAMPLES / "mappings/kek_sql"
    environment = os.environ | {"ALEPH_TEST_BULK_DATABASE_URI": f"sqlite:///{folder}/kek.sqlite"}
    theirs = subprocess.run(
        [BIN / "ftm", "map", "--no-sign", folder / "mapping.yml"], capture_output=True, check=True, env=environment
    )
    dataset = with_sources(lake, tmp_path, kek={"database": f"{folder}/kek.sqlite", "mapping": f"{folder}/mapping.yml"})
    dataset.refresh()
    assert ours(dataset) == merged(map(json.loads, theirs.stdout.splitlines())) != {}
    assert "(122, 2959) in line" in checks(build(dataset, "sourced"))["distinct_keys"].summary

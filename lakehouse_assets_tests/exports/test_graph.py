"""graph.cypher, run in a real engine beside the output of `ftm export-cypher`, and read by Neo4j's parser."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from followthemoney import model

from lakehouse_assets import Lake
from lakehouse_assets_tests.exports.consumers import SCRIPTS, tool
from lakehouse_assets_tests.support import BIN, configure, entity, publish

HOSTILE = [
    '"}] AS row MATCH (n) DETACH DELETE n; //',
    "'}) DETACH DELETE n; //",
    "back\\",
    '\\"',
    "\\u0022}] AS row RETURN 1; //",
    "\\\\u005C",
    "two\nlines;\r\n:exit",
    "`tick` $param {x} /* open",
    "bell\x07\x0b\x7f\u2028 😀 Путин",
    "007",
    "null",
]
VALUES = {"date": "2020-01-02", "country": "de", "language": "deu", "topic": "crime", "gender": "male", "json": "{}"}


def every_schema():
    """An entity of each schema with every property set. Its references dangle, so they show their ranges."""
    for name, schema in model.schemata.items():
        if not schema.abstract:
            props = [prop for prop in schema.properties.values() if not prop.stub]
            given = {p.name: f"gone-{p.name}" if p.range else VALUES.get(p.type.name, f"a {p.name}") for p in props}
            yield entity(f"every-{name}", name, **given)


def tricky():
    for number, text in enumerate(HOSTILE):
        yield entity(f"p{text}", name=text, notes=[text, "plain"], addressEntity=f"lost{text}")
        yield entity(f"o{text}", "Ownership", owner=f"p{text}", asset="acme.com", role=text, percentage=str(number))
    yield entity("acme.com", "Company", name="Acme", parent="acme.org")
    yield entity("acme.org", "Company", parent="twice")
    yield entity("many", "Ownership", owner=["acme.org", "twice"], asset=["acme.com", "twice"])
    yield entity("parallel", "Ownership", owner="acme.org", asset="acme.com")
    yield entity("half", "Ownership", owner="alone")
    yield entity("mail", "Email", subject="To self", emitters="acme.com", recipients="acme.com")
    yield entity("about-an-edge", "Note", entity="many")


def build(lake, entities):
    dataset = lake.dataset("test")
    dataset.import_entities(entities, strict=True)
    configure(dataset, "publish: {graph: true}")
    publish(dataset)
    return Path(dataset.folder.storage.locate("exports/graph.cypher"))


def read(file, step):
    nodes, edges = json.loads(Path(f"{file}.{step}.json").read_text())
    by_id = {node["properties"]["id"]: (set(node["labels"]) - {"Entity"}, node["properties"]) for node in nodes}
    by_ends = {(e["source"], e["type"], e["target"], e["properties"]["id"]): e["properties"] for e in edges}
    assert (len(by_id), len(by_ends)) == (len(nodes), len(edges))
    return by_id, by_ends


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    """Ours after one run, ours after two, and followthemoney's."""
    python, folder = tool("arcadedb") / "bin/python", tmp_path_factory.mktemp("graph")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lakehouse_assets.statements.ranges.RANGE_BYTES", 64 << 10)
        patch.setattr("lakehouse_assets.exports.cypher._BATCH", 4)
        ours = build(Lake(folder / "lake"), [*every_schema(), *tricky()])
    theirs = folder / "ftm.cypher"
    subprocess.run(
        [BIN / "ftm", "export-cypher", "-i", ours.parents[1] / "entities.ftm.json", "-o", theirs], check=True
    )
    runs = json.dumps([[str(ours)] * 2, [str(theirs)]])
    done = subprocess.run(
        [python, SCRIPTS / "load_graphs.py", folder, runs], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return read(ours, 0), read(ours, 1), read(theirs, 0)


def test_the_nodes_are_those_of_ftm_export_cypher(graphs):
    (ours, _), _, (theirs, _) = graphs
    assert len(ours) > 50
    assert ours == theirs


def test_the_edges_are_those_of_ftm_export_cypher(graphs):
    (_, ours), _, (_, theirs) = graphs
    assert len(ours) > 50
    assert ours == theirs


def test_loading_twice_changes_nothing(graphs):
    assert graphs[0] == graphs[1]


def test_hostile_values_and_ids_stay_text(graphs):
    nodes, edges = graphs[0]
    roles = {(source, target): found.get("role") for (source, _, target, _), found in edges.items()}
    for text in HOSTILE:
        assert nodes[f"entity:p{text}"][1]["name"] == text
        assert nodes[f"entity:lost{text}"][1]["caption"] == f"lost{text}"
        assert roles[f"entity:p{text}", "entity:acme.com"] == text


def test_neo4j_5_accepts_every_statement(lake, tmp_path):
    modules, ours = tool("neo4j_parser", "node") / "node_modules", build(lake, tricky())
    # Only semantic analysis can fault this one, which shows that it ran.
    (control := tmp_path / "control.cypher").write_text("UNWIND [1] AS row SET unknown.id = row;\n")
    command = ["node", SCRIPTS / "lint_cypher.cjs", ours, control]
    done = subprocess.run(command, env=os.environ | {"NODE_PATH": str(modules)}, capture_output=True, check=True)
    found, faulted = json.loads(done.stdout)
    assert found == {"errors": [], "statements": ours.read_bytes().count(b"\n")}
    assert "not defined" in faulted["errors"][0]


def test_the_same_entities_give_the_same_file(tmp_path):
    first, second = build(Lake(tmp_path / "a"), tricky()), build(Lake(tmp_path / "b"), reversed(list(tricky())))
    assert first.read_bytes() == second.read_bytes()

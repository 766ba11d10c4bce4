"""Runs Cypher files in ArcadeDB. Takes a folder and a JSON list of lists of files: one database for each list.

The graph that stands after each file is written beside it, as FILE.N.json for the Nth step.
"""

import json
import sys
from pathlib import Path

import arcadedb_embedded

NODES = "MATCH (n) RETURN labels(n) AS labels, properties(n) AS properties"
EDGES = "MATCH (s)-[r]->(t) RETURN s.id AS source, type(r) AS type, t.id AS target, properties(r) AS properties"

for number, files in enumerate(json.loads(sys.argv[2])):
    with arcadedb_embedded.create_database(f"{sys.argv[1]}/{number}") as database:
        for step, file in enumerate(files):
            for statement in Path(file).read_bytes().splitlines():
                with database.transaction():
                    database.command("opencypher", statement.decode())
            graph = [[json.loads(row.to_json()) for row in database.query("opencypher", ask)] for ask in (NODES, EDGES)]
            Path(f"{file}.{step}.json").write_text(json.dumps(graph))

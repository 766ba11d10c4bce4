"""Named sources: a database beside `ftm map` and the peer, a large XML file, and a source that has not changed."""

import csv
import json
import sqlite3
import sys
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

import yaml

from benchmarks.core import MATERIALIZE
from benchmarks.harness import TOOLS, WORK, Row, Timing, corpus, fresh, medians, peer_script, timed, versus
from lakehouse_assets import Lake
from lakehouse_assets.statements.head import head_of

PEER = "`ftm map`, then ftm-lakehouse"
REFRESH = "lakehouse refresh bench"
PYTHON = "import lakehouse_assets as l; d = l.Lake().dataset('bench'); d.refresh(); d.make()"
WAYS = {
    "": f"{REFRESH}; lakehouse make bench",
    ", in Python": f'{sys.executable} -c "{PYTHON}"',
    ", by `dagster asset materialize`": MATERIALIZE,
}


def project(folder, query, **source):
    """The register's mapping, for another kind of source."""
    rules = yaml.safe_load((TOOLS / "register.mapping.yml").read_text())
    (found,) = rules["register"]["queries"]
    del found["csv_url"]
    found |= query
    (folder / "mapping.yml").write_text(yaml.safe_dump(rules))
    (folder / "project.yml").write_text(
        json.dumps({"sources": {"bench": {"register": source | {"mapping": "mapping.yml"}}}})
    )
    return folder / "project.yml"


def database(count, target):
    folder = fresh("database")
    with corpus("table", count).open() as file, closing(sqlite3.connect(folder / "register.db")) as connection:
        header = next(rows := csv.reader(file))
        connection.execute(f"CREATE TABLE register ({', '.join(f'{name} text' for name in header)})")
        connection.executemany(f"INSERT INTO register VALUES ({', '.join('?' * len(header))})", rows)
        connection.commit()
    file = project(folder, {"database": (url := f"sqlite:///{folder}/register.db"), "table": "register"}, database=url)

    def measure():
        ours = [timed(script, LAKEHOUSE_URI=fresh("sources"), LAKEHOUSE_PROJECT=file) for script in WAYS.values()]
        mapped = timed('ftm map --no-sign -o "$IN/mapped.json" "$IN/mapping.yml"', IN=folder)
        loaded = peer_script(fresh("peer"), folder / "mapped.json")
        return *ours, Timing(mapped.seconds + loaded.seconds, max(mapped.peak_mb, loaded.peak_mb))

    *ours, theirs = medians(measure)
    for way, timing in zip(WAYS, ours, strict=True):
        yield versus(f"SQLite to the catalog, {count:,} rows{way}", timing, theirs, PEER, target)


def large_xml():
    """The rows of a register again and again, each time as other companies, until they fill a gigabyte."""
    folder, count, table = fresh("xml"), 0, corpus("table", 300_000)
    with (folder / "register.xml").open("w") as out:
        out.write('<register xmlns="urn:example:register">\n')
        while out.tell() < 10**9:
            with table.open() as file:
                for row in csv.DictReader(file):
                    row["number"] += f"-{count // 300_000}"
                    out.write(
                        f"<entry>{''.join(f'<{key}>{escape(value)}</{key}>' for key, value in row.items())}</entry>\n"
                    )
                    if (count := count + 1) % 10_000 == 0 and out.tell() >= 10**9:
                        break
        out.write("</register>\n")
    file = project(folder, {}, path="register.xml", records="//entry")
    ours = timed(REFRESH, LAKEHOUSE_URI=fresh("sources"), LAKEHOUSE_PROJECT=file)
    work = f"1 GB of XML with {count:,} records, mapped and committed"
    yield Row(work, str(ours), "", f"{ours.peak_mb / 1024:.2f} GB", "under 2 GB", ours.peak_mb < 2048)


def unchanged():
    table, requests = corpus("table", 300_000), []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, code, size="-"):
            requests.append(int(code))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=WORK)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        file = project(fresh("web"), {}, url=f"http://127.0.0.1:{server.server_port}/{table.name}")
        first = timed(REFRESH, LAKEHOUSE_URI=(lake := fresh("sources")), LAKEHOUSE_PROJECT=file)
        version = head_of(dataset := Lake(lake).dataset("bench").folder).version
        requests.clear()
        again = timed(REFRESH, LAKEHOUSE_URI=lake, LAKEHOUSE_PROJECT=file)
        server.shutdown()
    commits = head_of(dataset).version - version
    result, is_met = f"requests: {len(requests)}, commits: {commits}", (requests, commits) == ([304], 0)
    yield Row(
        "A URL of 300,000 rows that has not changed",
        str(again),
        f"its first refresh: {first}",
        result,
        "1 request, no commit",
        is_met,
    )


def run():
    yield from database(500, 1)
    yield from database(300_000, 5)
    yield from large_xml()
    yield from unchanged()

"""A real OpenSearch on loopback, and a proxy that makes it misbehave."""

import json
import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import requests

from lakehouse_assets_tests import servers
from lakehouse_assets_tests.exports.consumers import tool
from lakehouse_assets_tests.exports.consumers.loopback import serving

_NOBODY = 65534


class OpenSearch:
    def __init__(self, home):
        self.home, self.port, self._process = home, servers.free_port(), ExitStack()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self, wait=True):
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": servers.free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(Path(shutil.which("java")).resolve().parents[1]),
            "OPENSEARCH_JAVA_OPTS": "-Xms256m -Xmx256m -XX:TieredStopAtLevel=1",
            "OPENSEARCH_TMPDIR": str(self.home / "logs"),
        }
        # It refuses to run as root.
        user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        command = [self.home / "bin/opensearch", *(f"-E{name}={value}" for name, value in settings.items())]
        port = self.port if wait else None
        self._process.enter_context(servers.running(command, port, env=environment, cwd=self.home, **user))

    def kill(self):
        self._process.close()
        servers.wait_for(lambda: not servers.is_listening(self.port))

    def ask(self, method, path, body=None):
        response = requests.request(method, f"{self.url}/{path}", json=body, timeout=60)
        assert response.ok, response.text
        return response.json()

    def documents(self, alias, query=None):
        body = {"size": 10_000, "query": query or {"match_all": {}}}
        sources = [hit["_source"] for hit in self.ask("POST", f"{alias}/_search", body)["hits"]["hits"]]
        assert len({source["id"] for source in sources}) == len(sources)
        return {source["id"]: source for source in sources}

    def indexes(self, alias):
        return list(self.ask("GET", f"{alias}--*/_alias"))


@contextmanager
def started():
    installed = tool("opensearch", "java") / "libexec/opensearch"
    # A copy, since the server writes beside its files and its user can't enter another's home.
    with tempfile.TemporaryDirectory(prefix="opensearch-") as folder:
        home = Path(shutil.copytree(installed, folder, dirs_exist_ok=True))
        for name in ("logs", "plugins"):
            (home / name).mkdir(exist_ok=True)
        if os.geteuid() == 0:
            for path in [home, *home.rglob("*")]:
                os.chown(path, _NOBODY, _NOBODY)
        server = OpenSearch(home)
        try:
            server.start()
            yield server
        finally:
            server.kill()


def proxy(target, meddle):
    """`meddle(request, body, forward)` gives a status and a JSON body, as `forward(body)` does."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self, body):
            headers = {"Content-Type": self.headers["Content-Type"]}
            response = requests.request(self.command, target + self.path, data=body, headers=headers, timeout=60)
            return response.status_code, response.json()

        def answer(self):
            status, reply = meddle(self, self.rfile.read(int(self.headers.get("Content-Length", 0))), self.forward)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_PUT = do_POST = do_DELETE = answer

        def log_message(self, *_):
            pass

    return serving(Handler)

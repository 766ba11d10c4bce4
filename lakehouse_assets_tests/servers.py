"""Real servers on loopback."""

import os
import platform
import signal
import socket
import subprocess
import sys
import threading
import time
import zlib
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import botocore.session


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60, what="a condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {what}"
        time.sleep(0.1)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port=None, **options):
    """A process, which is killed with its children at the end."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.STDOUT} | options
    process = subprocess.Popen([str(part) for part in command], start_new_session=True, **options)
    try:
        if port:
            wait_for(lambda: is_listening(port) or process.poll() is not None, 120, command[0])
            assert process.poll() is None, f"{command} ended at once"
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def moto():
    port = free_port()
    with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def minio(program, folder):
    """conda-forge builds it for x86 alone."""
    port, emulator = free_port(), [] if platform.machine() == "x86_64" else ["qemu-x86_64-static"]
    settings = {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off"),
        "HOME": str(folder),
    }

    def is_ready():
        with closing(HTTPConnection("127.0.0.1", port)) as server:
            server.request("GET", "/minio/health/cluster")
            return server.getresponse().status == 200

    command = [*emulator, program, "server", "--address", f"127.0.0.1:{port}", folder / "data"]
    with running(command, port, env=os.environ | settings):
        wait_for(is_ready, 120, "MinIO")
        yield f"http://127.0.0.1:{port}"


def s3_error(status, code, headers=()):
    content = f"<Error><Code>{code}</Code></Error>".encode()
    return status, [("Content-Length", len(content)), *headers], content


@contextmanager
def proxy(endpoint, intercept=lambda request: None, tls=None):
    """Passes requests on to a loopback server and lists them, unless `intercept` gives an answer of its own."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(f"{self.command} {self.path}")
            if not (answer := intercept(self)):
                with closing(HTTPConnection(endpoint.removeprefix("http://"))) as server:
                    headers = {key: value for key, value in self.headers.items() if key != "Expect"}
                    server.request(self.command, self.path, body, headers)
                    reply = server.getresponse()
                    answer = reply.status, reply.getheaders(), reply.read()
            status, headers, content = answer
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def aws_client(service):
    return botocore.session.get_session().create_client(service, endpoint_url=os.environ["AWS_ENDPOINT_URL"])


class Site:
    """A publisher's web server. Each path has one answer, or a list of them to give in turn."""

    def __init__(self):
        self.url, self.answers, self.requests = "", {}, []

    def serve(self, path, content, status=200, **headers):
        content = content.encode() if isinstance(content, str) else content
        headers = {"Content-Length": len(content), "ETag": f'"{zlib.crc32(content)}"'} | headers
        self.answers[path] = status, [item for item in headers.items() if item[1] is not None], content
        return self.answers[path]

    def answer(self, request):
        request.close_connection = True
        self.requests.append(request)
        found = self.answers.get(request.path.partition("?")[0], (404, [], b""))
        status, headers, content = found.pop(0) if isinstance(found, list) else found
        asked = request.headers.get("If-None-Match") or request.headers.get("If-Modified-Since")
        if status == 200 and asked in dict(headers).values():
            status, headers, content = 304, [], b""
        # Otherwise a retry may be sent on the connection that is just being closed.
        return status, [*headers, ("Connection", "close")], content


@contextmanager
def site():
    found = Site()
    with proxy("", found.answer) as (found.url, _):
        yield found

"""A real PostgreSQL on loopback."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from lakehouse_assets_tests import servers

USER, PASSWORD = "tester", "dummy-password"


def _binaries():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    assert found[-1], "PostgreSQL is not installed: apt-get install postgresql"
    return Path(found[-1]).resolve().parent


def _account():
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def postgres():
    """Start an empty server that asks for a password, and yield its URL."""
    binaries, account, port = _binaries(), _account(), servers.free_port()
    # Not pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if account:
            os.chown(folder, account["user"], account["group"])
        secret, data = Path(folder, "password"), Path(folder, "data")
        secret.write_text(PASSWORD)
        secret.chmod(0o644)
        options = {"cwd": folder, **account}
        login = [f"--username={USER}", f"--pwfile={secret}", "--auth=scram-sha-256"]
        create = [binaries / "initdb", "--no-sync", "--encoding=UTF8", "--locale=C", *login, data]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
        settings = ["-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        ask = [binaries / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        with servers.running([binaries / "postgres", "-D", data, *settings], port, **options):
            servers.wait_for(lambda: subprocess.run(ask).returncode == 0, what="PostgreSQL")
            try:
                yield f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
            finally:
                # Its workers have sessions of their own, so killing its process group would miss them.
                stop = [binaries / "pg_ctl", "stop", "-D", data, "-m", "immediate"]
                subprocess.run(stop, stdout=subprocess.DEVNULL, **options)

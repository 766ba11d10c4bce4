"""`lakehouse ui` as a service."""

import signal

from lakehouse_assets_tests import servers
from lakehouse_assets_tests.support import BIN


def test_the_ui_can_be_stopped_when_a_script_has_started_it_in_the_background(lake, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    command = [BIN / "lakehouse", "ui", "--lake", lake.uri, "--port", port := servers.free_port()]
    with servers.running(command, port, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)) as ui:
        ui.terminate()
        assert ui.wait(60) == 0

"""`lakehouse models`, against a mirror on this machine."""

import json
import os
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lakehouse_assets.sources.models import installed
from lakehouse_assets_tests.support import configure, lakehouse


@pytest.fixture
def mirror(tmp_path):
    """The served folder, and an environment with an empty models folder."""
    served = tmp_path / "mirror"
    served.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        own = {
            "LAKEHOUSE_MODELS": str(tmp_path / "models"),
            "LAKEHOUSE_MODELS_MIRROR": f"http://127.0.0.1:{server.server_port}",
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "TESSDATA_PREFIX": str(tmp_path / "tessdata"),
            "NO_PROXY": "127.0.0.1",
        }
        yield served, os.environ | own
        server.shutdown()


def shown(done):
    return {row["name"]: row["installed"] for row in map(json.loads, done.stdout.splitlines())}


def test_models_shows_what_the_lake_needs_and_how_to_get_it(lake, mirror):
    configure(lake.dataset("test"), "analyze: {models: {de: de_core_news_sm}}")
    done = lakehouse(lake, "models", env=mirror[1])
    assert (
        shown(done).items()
        >= dict.fromkeys([*installed.REQUIRED, *installed.BY_LANGUAGE.values(), "de_core_news_sm"], False).items()
    )
    assert "`lakehouse models --install lid.176.ftz xx_ent_wiki_sm" in done.stderr


def test_installed_models_are_whole_and_not_fetched_again(lake, mirror, tmp_path):
    (served, environment), pipeline = mirror, installed.find(installed.MULTILINGUAL).path
    shutil.copy(installed.find(installed.DETECTOR).path, served)
    (served / "zul.traineddata").write_bytes(b"data")
    files = sorted(path.relative_to(pipeline) for path in pipeline.rglob("*") if path.is_file())
    with zipfile.ZipFile(served / "zu_own_sm-3.8.0-py3-none-any.whl", "w") as wheel:
        for file in files:
            wheel.write(pipeline / file, f"zu_own_sm/zu_own_sm-3.8.0/{file}")
    names = [installed.DETECTOR, "zu_own_sm", "ocr-zul"]
    assert shown(lakehouse(lake, "models", "--install", *names, env=environment)) == dict.fromkeys(names, True)
    assert all((tmp_path / "models" / "zu_own_sm" / file).is_file() for file in files)
    assert lakehouse(lake, "models", "--install", *names, env=environment).stderr == ""


def test_a_model_that_cannot_be_fetched_names_each_reason_and_leaves_nothing(lake, mirror, tmp_path):
    (mirror[0] / installed.DETECTOR).write_text("<html>Please log in</html>")
    names = ["de_core_news_sm", "../x", "a b", "own/none", installed.DETECTOR, "ocr-ita"]
    done = lakehouse(lake, "models", "--install", *names, env=mirror[1], check=False)
    assert done.returncode == 1
    for reason in (
        "any.whl can't be fetched",
        "../x is no folder",
        "own/none can't be fetched from the Hugging Face hub (404)",
        '"a b" is not a model',
        "ftz is not the file",
        "ita.traineddata can't",
    ):
        assert reason in done.stderr
    assert list((tmp_path / "models").iterdir()) == list((tmp_path / "tessdata").iterdir()) == []

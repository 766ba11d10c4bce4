"""`lakehouse models`, against a mirror on this machine."""

import json
import os
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lakehouse_assets.sources.analyze import models
from lakehouse_assets_tests.support import BIN, configure, lakehouse


@pytest.fixture
def mirror(tmp_path):
    """The served folder, and an environment with an empty models folder and no package manager."""
    served = tmp_path / "mirror"
    served.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        own = {
            "LAKEHOUSE_MODELS": str(tmp_path / "models"),
            "LAKEHOUSE_MODELS_MIRROR": f"http://127.0.0.1:{server.server_port}",
            "NO_PROXY": "127.0.0.1",
            "PATH": str(BIN),
        }
        yield served, os.environ | own
        server.shutdown()


def shown(done):
    return {row["name"]: row["installed"] for row in map(json.loads, done.stdout.splitlines())}


def test_models_shows_what_the_lake_needs_and_how_to_get_it(lake, mirror):
    configure(lake.dataset("test"), "analyze: {models: {de: de_core_news_sm}}")
    done = lakehouse(lake, "models", env=mirror[1])
    assert shown(done).items() >= dict.fromkeys([*models.DEFAULTS, "de_core_news_sm"], False).items()
    assert "`lakehouse models --install lid.176.ftz xx_ent_wiki_sm" in done.stderr


def test_installed_models_are_whole_and_not_fetched_again(lake, mirror, tmp_path):
    (served, environment), pipeline = mirror, models.find(models.MULTILINGUAL).path
    shutil.copy(models.find(models.LANGUAGE).path, served)
    files = sorted(path.relative_to(pipeline) for path in pipeline.rglob("*") if path.is_file())
    with zipfile.ZipFile(served / "xx_ent_wiki_sm-3.8.0-py3-none-any.whl", "w") as wheel:
        for file in files:
            wheel.write(pipeline / file, f"xx_ent_wiki_sm/xx_ent_wiki_sm-3.8.0/{file}")
    done = lakehouse(lake, "models", "--install", *models.DEFAULTS, env=environment)
    assert shown(done) == dict.fromkeys(models.DEFAULTS, True)
    assert all((tmp_path / "models" / models.MULTILINGUAL / file).is_file() for file in files)
    assert lakehouse(lake, "models", "--install", *models.DEFAULTS, env=environment).stderr == ""


def test_a_model_that_cannot_be_fetched_names_each_reason_and_leaves_nothing(lake, mirror, tmp_path):
    done = lakehouse(lake, "models", "--install", "de_core_news_sm", "../x", env=mirror[1], check=False)
    assert done.returncode == 1
    assert "answered 404 and micromamba is not installed" in done.stderr and '"../x" is not a model' in done.stderr
    assert list((tmp_path / "models").iterdir()) == []

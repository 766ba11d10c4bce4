"""The manual's commands and snippets are run, or where they need a server or your own files, parsed."""

import os
import re
import shlex
import subprocess
import sys
from importlib import import_module

import click
import pytest
import yaml

from lakehouse_assets.cli import main
from lakehouse_assets.lake import config
from lakehouse_assets_tests.support import BIN, ROOT

RUN_IN_ORDER = [
    "tutorial",
    "importing",
    "mappings",
    "sources",
    "editing",
    "operations",
    "damage",
    "erasing",
    "format",
    "python",
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return [
        text for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S) if kind == language
    ]


@pytest.fixture(scope="module")
def commands():
    for name in main._MODULES:
        import_module(f"lakehouse_assets.cli.{name}")
    return main.cli.commands


def test_the_manual_runs_from_top_to_bottom(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for page in (ROOT / f"docs/{name}.md" for name in RUN_IN_ORDER):
        assert blocks(page, "sh") or blocks(page, "python")
        for language, shell in (("sh", ["bash", "-eo", "pipefail", "-c"]), ("python", [sys.executable, "-c"])):
            script = "\n".join(blocks(page, language))
            done = subprocess.run([*shell, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{page.name}: {done.stderr[-2000:]}"


def test_every_command_in_the_manual_and_the_help_parses(commands):
    texts = [text for page in PAGES for language in ("sh", "") for text in blocks(page, language)]
    texts += [command.epilog for command in commands.values()]
    lines = [
        line for text in texts for line in re.findall(r"(?:^|\| )\s*lakehouse (.*)", text.replace("\\\n", " "), re.M)
    ]
    assert len(lines) > 50
    for line in lines:
        name, *arguments = shlex.split(re.split(r" [>|] ", line)[0], comments=True)
        context = click.Context(commands[name])
        given, extra, _ = commands[name].make_parser(context).parse_args(arguments)
        required = [param.name for param in commands[name].params if param.required]
        assert not extra and all(isinstance(given[key], str | tuple) and given[key] for key in required), line


def test_every_command_has_an_example_and_help_loads_no_engine(commands):
    assert all(f"lakehouse {name}" in command.epilog for name, command in commands.items())
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", main.__name__, "--help"], capture_output=True, text=True
    )
    assert loaded.returncode == 0
    assert not re.search(r"\| +(polars|dagster|followthemoney|duckdb|pydantic)$", loaded.stderr, re.M)


def test_the_settings_in_the_manual_are_valid():
    found = [yaml.safe_load(text) for page in PAGES for text in blocks(page, "yaml")]
    settings = [data for data in found if data.keys() & config.DatasetConfig.model_fields.keys()]
    assert len(settings) >= 5
    for data in settings:
        config.parse(config.LakeConfig if "shared_judgements" in data else config.DatasetConfig, data, "config.yml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

"""The command that shows and installs the models of analysis, translation and vectors, and the data of OCR."""

import shlex
from dataclasses import asdict

import click

from lakehouse_assets.cli import output
from lakehouse_assets.cli.base import command, open_lake


@command("models", "lakehouse models --install", "lakehouse models --install dslim/bert-base-NER ocr-deu")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--install", is_flag=True, help="Fetch those that are missing.")
def models_(names: tuple[str, ...], install: bool) -> None:
    """Show or install the models and the OCR data.

    A NAME is a spaCy model, a Hugging Face model, a folder that starts with / or ./, lid.176.ftz, or ocr- and a
    Tesseract language. Without one: the defaults, and all that the lake's datasets ask for. Models are kept in
    $LAKEHOUSE_MODELS, else in your cache folder.
    """
    listed = open_lake().models(*names, install=install)
    output.records(map(asdict, listed))
    if absent := [model.name for model in listed if not model.installed]:
        output.say(f"`lakehouse models --install {shlex.join(absent)}` fetches what is missing.")

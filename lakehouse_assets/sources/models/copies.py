"""Installing a model from the Hugging Face hub or from a folder, as a copy in the form in which it runs."""

import hashlib
import json
import os
import re
import shutil
import sys
from dataclasses import asdict, replace
from pathlib import Path

from lakehouse_assets.errors import NotFound
from lakehouse_assets.lake.scratch import Scratch
from lakehouse_assets.processes import Pool
from lakehouse_assets.sources.models import installed
from lakehouse_assets.sources.models.installed import Card

_DATA = re.compile(r"(?:\d+_\w+/)?[^/]+\.(?:json|txt|model|spm|safetensors)|README\.md|pytorch_model[^/]*\.bin")
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def _wanted(files: list[str]) -> list[str]:
    """The files that the model is made of: no code, and its weights just once."""
    is_safe = any(file.endswith(".safetensors") and "/" not in file for file in files)
    return sorted(file for file in files if _DATA.fullmatch(file) and not (is_safe and file.endswith(".bin")))


def _fetched(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub
    from huggingface_hub.utils import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        files = [file.rfilename for file in hub.model_info(name, timeout=30).siblings or []]
        return Path(hub.snapshot_download(name, allow_patterns=_wanted(files)))
    except Exception as error:  # Its own errors, and those of the HTTP library that it uses.
        cause = getattr(getattr(error, "response", None), "status_code", None) or type(error).__name__
        raise NotFound(
            f"{name} can't be fetched from the Hugging Face hub ({cause}): check the name, "
            "or name a folder with the model, starting with / or ./."
        ) from None


def _version(source: Path) -> str:
    """From the content, so that all machines agree, and a model that was trained again counts as another."""
    files = [str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()]
    digest = hashlib.sha1()
    for name in sorted(files) if installed.pipeline_in(source) else _wanted(files):
        if name != "README.md":
            with (source / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha1").digest())
    return digest.hexdigest()[:12]


def _licence(source: Path) -> str:
    text = file.read_text(errors="replace") if (file := source / "README.md").is_file() else ""
    return "".join(re.findall(r"^license: *['\"]?([\w.+-]+)", text, re.MULTILINE)[:1])


def has_changed(name: str) -> bool:
    """Of a folder, since it was installed. A hub's model stays as it was first fetched."""
    if not installed.is_path(name) or not (source := Path(name).expanduser()).is_dir():
        return False
    return (model := installed.find(name)) is None or model.card.version != _version(source)


def install(name: str) -> None:
    """Whole or not at all."""
    source, target = Path(name).expanduser().absolute(), installed.copy_of(name)
    if installed.is_path(name) and not source.is_dir():
        raise NotFound(f"The model {name} is no folder here: check the path.")
    pipeline = installed.pipeline_in(source) if installed.is_path(name) else None
    if not pipeline and (lacking := installed.lacking("neural", "torch", "transformers")):
        raise NotFound(f"{name} can't be installed, as {lacking}.")
    source = source if installed.is_path(name) else _fetched(name)
    card = Card(name, installed.NAMES, _version(source), _licence(source))
    with Scratch(installed.folder()) as work:
        made = work.path / "model"
        if pipeline:
            shutil.copytree(pipeline, made)
            card = replace(card, licence=str(json.loads((pipeline / "meta.json").read_bytes()).get("license", "")))
        else:
            # PyTorch is large and talkative, and is not needed afterwards.
            with Pool(f"{__package__}.conversion", 1, **_OFFLINE) as pool:
                card = pool.call("convert", source, made, card)
        (made / installed.CARD).write_text(json.dumps(asdict(card), indent=2))
        target.parent.mkdir(exist_ok=True)
        shutil.rmtree(target, ignore_errors=True)
        made.replace(target)

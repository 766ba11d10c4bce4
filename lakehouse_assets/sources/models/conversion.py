"""Turning a model of the transformers library into one that CTranslate2 runs, with 8-bit weights.

Only this module needs PyTorch. It reads weights as data, and never imports a file of the model's.
"""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from ctranslate2.converters import TransformersConverter
from rigour.langs import iso_639_alpha2, iso_639_alpha3

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.sources.models.encoder import HEAD, TOKENIZER, Encoder
from lakehouse_assets.sources.models.installed import NAMES, TRANSLATION, VECTORS, Card

_ENCODERS = ("bert", "camembert", "distilbert", "roberta", "xlm-roberta")
_TRANSLATORS = ("marian", "t5", "mt5")
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
_LOCAL: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
_PROBE = "Maria Keller signed the contract with the bank in Vienna."
_LEAST_LIKENESS = 0.95


def _json(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _language(code: str | None) -> str:
    """A family such as `roa`, or a list of languages, stands for any."""
    own = iso_639_alpha3(code or "")
    return own if own and iso_639_alpha2(own) else "*"


def _pairs(config: Any, tokenizer: Any) -> dict[str, list[str]]:
    pairs = {}
    for task, settings in (getattr(config, "task_specific_params", None) or {}).items():
        if match := re.fullmatch(r"translation_(\w+)_to_(\w+)", task):
            pairs[">".join(map(_language, match.groups()))] = tokenizer.tokenize(settings.get("prefix", "").strip())
    source, target = (_language(getattr(tokenizer, f"{side}_lang", None)) for side in ("source", "target"))
    # A model with several target languages or varieties has a token for each, such as >>deu<< or >>srp_Latn<<.
    for token in sorted(getattr(tokenizer, "supported_language_codes", []), key=lambda token: (len(token), token)):
        code = token.strip("<>").partition("_")[0].replace("cmn", "zho")
        pairs.setdefault(f"{source}>{iso_639_alpha3(code) or code}", [token])
    return pairs or {f"{source}>{target}": []}


def _translator(source: Path, target: Path, card: Card, config: Any, tokenizer: Any) -> Card:
    if config.model_type == "marian":
        shutil.copyfile(source / "source.spm", target / "source.spm")
    beams = _json(source / "generation_config.json").get("num_beams") or _json(source / "config.json").get("num_beams")
    # Two beams give nearly all that four or six do.
    return replace(card, use=TRANSLATION, pairs=_pairs(config, tokenizer), beams=min(beams or 1, 2))


def _embedder(source: Path, card: Card) -> Card:
    modules = {item["type"].rpartition(".")[2]: source / item["path"] for item in _json(source / "modules.json")}
    if "Pooling" not in modules:
        raise InvalidInput("it is no token classifier, translation model or sentence-transformers model")
    stated, settings = _json(modules["Pooling"] / "config.json"), _json(source / "sentence_bert_config.json")
    modes = [key.removeprefix("pooling_mode_") for key, is_on in stated.items() if "_mode_" in key and is_on]
    pooling = stated.get("pooling_mode") or "+".join(_POOLINGS.get(mode, mode) for mode in modes)
    others = [*(modules.keys() - {"Transformer", "Pooling", "Normalize"})]
    others += ["do_lower_case"] * bool(settings.get("do_lower_case"))
    if others or pooling not in _POOLINGS.values():
        raise InvalidInput(f"it needs {' and '.join(sorted(others)) or f'{pooling} pooling'}, which is not supported")
    prompts = _json(source / "config_sentence_transformers.json").get("prompts", {})
    return replace(
        card,
        use=VECTORS,
        pooling=pooling,
        prompts={
            "query": prompts.get("query") or "",
            "passage": prompts.get("document") or prompts.get("passage") or "",
        },
        most_tokens=min(card.most_tokens, settings.get("max_seq_length") or card.most_tokens),
    )


def _check(model: Any, tokenizer: Any, target: Path) -> None:
    """A variant that the converter does not know would give nonsense, and no error."""
    with torch.no_grad():
        expected = model.base_model(tokenizer(_PROBE, return_tensors="pt")["input_ids"])[0][0].float().numpy()
    encoder = Encoder(target)
    ((_, found),) = encoder.states([encoder.tokenizer.encode(_PROBE).ids])
    if found.shape != expected.shape or not np.corrcoef(found.ravel(), expected.ravel())[0, 1] >= _LEAST_LIKENESS:
        raise InvalidInput("it gives other results once it is converted")


def _convert(source: Path, target: Path, card: Card) -> Card:
    kind = _json(source / "config.json").get("model_type")
    if kind not in (*_ENCODERS, *_TRANSLATORS):
        known = ", ".join([*_ENCODERS, *_TRANSLATORS])
        raise InvalidInput(
            f'its type is "{kind}", and only these run here: {known}' if kind else "it has no config.json"
        )
    config = transformers.AutoConfig.from_pretrained(source, **_LOCAL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **_LOCAL)
    # RoBERTa keeps two positions for itself.
    positions = getattr(config, "max_position_embeddings", 514) - 2
    card = replace(card, is_neural=True, most_tokens=min(tokenizer.model_max_length, positions))
    is_tagger = any(name.endswith("ForTokenClassification") for name in config.architectures or [])
    if kind in _ENCODERS and not is_tagger:
        card = _embedder(source, card)
    TransformersConverter(str(source)).convert(str(target), quantization="int8", force=True)
    if tokenizer.is_fast:
        tokenizer.backend_tokenizer.save(str(target / TOKENIZER))
    if kind in _TRANSLATORS:
        return _translator(source, target, card, config, tokenizer)
    loader: Any = transformers.AutoModelForTokenClassification if is_tagger else transformers.AutoModel
    _check(model := loader.from_pretrained(source, dtype=torch.float32, **_LOCAL), tokenizer, target)
    if not is_tagger:
        return card
    np.savez(target / HEAD, **{name: value.numpy() for name, value in model.classifier.state_dict().items()})
    return replace(card, use=NAMES, labels=[config.id2label[number] for number in range(config.num_labels)])


def convert(source: Path, target: Path, card: Card) -> Card:
    """Fill the folder `target`, and give the card with all that running the model needs."""
    # A bar's lock would outlive this process.
    transformers.logging.disable_progress_bar()
    try:
        return _convert(source, target, card)
    except Exception as error:  # The libraries raise any kind for a file that is missing or not what they expect.
        raise InvalidInput(f"{card.name} can't be used: {' '.join(str(error).split())[:300].rstrip('.')}.") from None

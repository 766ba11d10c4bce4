"""Models of the transformers library that are small enough to build in a test."""

import io
import json
import random

import sentencepiece
import tokenizers
import torch
import transformers

WORDS = {"Geld": "money", "Schiff": "ship", "Vertrag": "contract", "Rechnung": "invoice", "Hafen": "port"}
WORDS |= {"und": "and", "oder": "or", "nicht": "not"}


def marian(folder, source="de", target="en"):
    """It is laid out as OPUS-MT is, and trained to translate up to eight of the `WORDS` one by one."""
    folder.mkdir(parents=True)
    pieces = io.BytesIO()
    options = {"model_type": "word", "vocab_size": 2 * len(WORDS) + 3, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*WORDS, *WORDS.values()]), model_writer=pieces, **options
    )
    vocabulary = ["</s>", "<unk>", *(f"▁{word}" for word in (*WORDS, *WORDS.values())), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({piece: number for number, piece in enumerate(vocabulary)}))
    for side in ("source", "target"):
        (folder / f"{side}.spm").write_bytes(pieces.getvalue())
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer = transformers.MarianTokenizer(*files, source_lang=source, target_lang=target)
    sizes = {"layers": 1, "attention_heads": 4, "ffn_dim": 64}
    pad = len(vocabulary) - 1
    config = transformers.MarianConfig(
        vocab_size=len(vocabulary),
        d_model=48,
        max_position_embeddings=18,
        pad_token_id=pad,
        decoder_start_token_id=pad,
        dropout=0.0,
        init_std=0.1,
        scale_embedding=True,
        activation_function="swish",
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
    )
    torch.manual_seed(1)
    torch.set_num_threads(1)
    model, chance = transformers.MarianMTModel(config), random.Random(1)
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(400):
        optimizer.param_groups[0]["lr"] = 4e-3 * (1 - step / 400)
        german = [chance.choices([*WORDS], k=chance.randint(1, 8)) for _ in range(32)]
        english = [" ".join(map(WORDS.get, words)) for words in german]
        batch = tokenizer([*map(" ".join, german)], text_target=english, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == pad] = -100
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        # Marian starts each translation from a vector of zeros.
        model.get_input_embeddings().weight.data[pad] = 0
    model.generation_config.num_beams = 4
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def encoder(folder, kind, labels=None):
    """With random weights: a token classifier if it has labels, and else a sentence-transformers model."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    vocabulary = {token: number for number, token in enumerate([*special, *WORDS, "the", "with", "bank"])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), special, strict=True))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **names).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 34}
    sizes |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 32, "vocab_size": len(vocabulary)}
    config = transformers.AutoConfig.for_model(kind, pad_token_id=1, id2label=dict(enumerate(labels or "ab")), **sizes)
    torch.manual_seed(1)
    loader = transformers.AutoModelForTokenClassification if labels else transformers.AutoModel
    (model := loader.from_config(config).eval()).save_pretrained(folder)
    if not labels:
        modules = {"": "Transformer", "1_Pooling": "Pooling"}
        (folder / "modules.json").write_text(
            json.dumps([{"path": at, "type": f"a.{it}"} for at, it in modules.items()])
        )
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(
            '{"pooling_mode_cls_token": true, "pooling_mode_max_tokens": false}'
        )
    return model

"""The public sets of labelled names, as documents or as loose sentences, and the score of what is found in them."""

import json
import re
from typing import NamedTuple

from benchmarks import harness
from lakehouse_assets.parallel import batched

KINDS = {"PER": "people", "PERSON": "people", "ORG": "organizations"}
# The loan agreements label these roles as people.
_ROLES = {("people", "lender"), ("people", "borrower")}


class Set(NamedTuple):
    title: str
    language: str
    file: str


SETS = [
    Set("English web text", "en", "en_ewt-ud-dev.iob2"),
    Set("English Wikipedia", "en", "en_wikigold.conll"),
    Set("English loan agreements", "en", "en_sec_filings.conll"),
    Set("German Wikipedia, silver labels", "de", "de_wikineural_val_1500.conllu"),
    Set("German news and Wikipedia", "de", "de_germeval_dev.tsv"),
    Set("Russian news", "ru", "ru_factrueval_dev.jsonl"),
]


def key(kind, name):
    """Labels are on tokens and findings on text, so spaces and quotes don't count, nor a full stop at the end.

    Nor does a legal form after a comma, which the loan agreements leave unlabelled.
    """
    return kind, re.sub(r",(?:inc|llc|llp|ltd)$", "", re.sub(r'[\s"«»„“”]', "", name).rstrip(".").casefold())


def _sentence(block):
    """The text and the labelled names of a sentence in any of the column formats."""
    text, tokens, spans, previous = None, [], [], "O"
    for line in block.splitlines():
        if line.startswith(("# ", "#\t")) and not line.endswith(" O"):
            text = line.removeprefix("# text = ") if line.startswith("# text = ") else text
            continue
        token, tag = line.split("\t")[1:3] if "\t" in line else (line.split(" ")[0], line.split(" ")[-1])
        tokens.append(token)
        if tag != "O":
            if tag[0] == "B" or tag[2:] != previous[2:]:
                spans.append((tag[2:], []))
            spans[-1][1].append(token)
        previous = tag
    text = text or re.sub(r" (?=[.,;:!?)]|'s\b|n't\b)|(?<=\() ", "", " ".join(tokens))
    return text, {key(KINDS[label], " ".join(words)) for label, words in spans if label in KINDS} - _ROLES


def _listed(line):
    """A text that has only a list of its names. A sentence gets those in it that are no part of a longer one."""
    item = json.loads(line)
    names = [(kind, name) for kind in ("people", "organizations") for name in item[kind]]
    for text in re.split(r"(?<=\w{3}[.!?])\s+(?=[А-Я«])|\n+", item["text"].strip()):
        rest, own = text, set()
        for kind, name in sorted(names, key=lambda each: -len(each[1])):
            rest, count = re.subn(rf"(?<!\w){re.escape(name)}(?!\w)", "|", rest)
            own |= {key(kind, name)} if count else set()
        yield text, own


def _groups(file):
    """A file that marks no documents is cut into ones of ten sentences."""
    content = (harness.SAMPLES / "text" / "ner" / file).read_text()
    if file.endswith(".jsonl"):
        return [list(_listed(line)) for line in content.splitlines()]
    parts = re.split(r"^(?:# newdoc .*|-DOCSTART- .*)\n", content, flags=re.MULTILINE)
    groups = [[_sentence(block.strip("\n")) for block in part.split("\n\n") if block.strip()] for part in parts]
    return list(filter(None, groups)) if len(groups) > 1 else list(batched(groups[0], 10))


def texts(file, *, loose=False, half=None):
    """Each text with its names. Half 0 is for choosing, and half 1 for reporting."""
    groups = _groups(file) if half is None else _groups(file)[half::2]
    if loose:
        return [sentence for group in groups for sentence in group]
    return [(" ".join(text for text, _ in group), set().union(*(names for _, names in group))) for group in groups]


def f1(found, labelled):
    """Over the distinct names of each text, with their kinds."""
    right = sum(len(ours & theirs) for ours, theirs in zip(found, labelled, strict=True))
    return 200 * right / (sum(map(len, found)) + sum(map(len, labelled)))

"""Cutting text into sentences."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakehouse_assets.sources.texts.sentences import LONGEST, flowed, sentences


def cut(text, language=None):
    return [flowed(text[start:end]) for start, end in sentences(text, language)]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", ["Mr. John F. Smith paid 1,250.50 to account 0130 00.", "Then he left."]),
        ("deu", ["Am 3. Mai zahlte er z. B. an die Bank.", "Sie war am 12. Juni pleite."]),
        ("ru", ["Это подписал В. В. Иванов.", "Он уехал."]),
        ("en", ["It went well 😀😀😀.", "Very well."]),
    ],
)
def test_abbreviations_and_ordinals_end_no_sentence(language, expected):
    assert cut(" ".join(expected), language) == expected


def test_a_script_without_spaces_has_sentences_too():
    assert cut("他付了钱。她走了。") == ["他付了钱。", "她走了。"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_wrapped_and_quoted_sentence_is_one_and_short_lines_and_cells_are_apart(line_end):
    text = "Dear Ann\n> The contract for the new harbour was signed by\n> Thomas on that day.\nname\tfirst payment"
    assert cut(text.replace("\n", line_end)) == [
        "Dear Ann",
        "The contract for the new harbour was signed by Thomas on that day.",
        "name",
        "first payment",
    ]


def test_a_sentence_in_a_narrow_column_is_one_but_a_signature_is_not():
    assert cut("The contract was\nsigned by both of\nthem.\nAnn Miller\nann@example.org") == [
        "The contract was signed by both of them.",
        "Ann Miller",
        "ann@example.org",
    ]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*"\n\r\t>,.|😀他 \u2028", "Word", "and so on " * 5, "x" * 700, "\r\n"]), max_size=30))
def test_sentences_are_in_order_and_short_and_hold_every_letter(parts):
    text = "".join(parts)
    found = list(sentences(text))
    edges = [edge for stretch in found for edge in stretch]
    assert edges == sorted(edges) and all(0 < end - start <= LONGEST for start, end in found)
    assert [*filter(str.isalpha, "".join(cut(text)))] == [*filter(str.isalpha, text)]

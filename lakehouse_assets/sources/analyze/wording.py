"""What a text's own spelling says about its words: one that it writes in lower case is no name."""

import re
from collections.abc import Collection

_WORD = re.compile(r"(?<![\w@./-])[^\W\d_]+(?![\w@]|\.\w)")


class Wording:
    def __init__(self, text: str, language: str, stop_words: Collection[str]) -> None:
        self.text, self.language, self.stop_words = text, language, stop_words
        self.lower = {word for word in set(_WORD.findall(text)) if word.islower()}
        self.common = self.lower.union(stop_words)

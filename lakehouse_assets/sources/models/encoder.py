"""Running a converted BERT-like model: a vector for each token."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import ctranslate2
import numpy as np
from more_itertools import chunked, map_reduce
from numpy.typing import NDArray
from tokenizers import Tokenizer

from lakehouse_assets.errors import InvalidInput
from lakehouse_assets.parallel import cores, threaded

TOKENIZER, HEAD = "tokenizer.json", "head.npz"
_BATCH_TOKENS = 512
Matrix = NDArray[np.float32]


@contextmanager
def loading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tokenizers raises the base class.
        cause = " ".join(str(error).split())[:200]
        raise InvalidInput(f"{path} can't be loaded ({cause}): remove it, and install the model again.") from None


def tokenizer_in(path: Path) -> Tokenizer:
    """It may have been saved with settings that pad or cut a text."""
    tokenizer = Tokenizer.from_file(str(path / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Encoder:
    def __init__(self, path: Path) -> None:
        with loading(path):
            self.tokenizer = tokenizer_in(path)
            # A batch for each core is faster than all cores on one, and they share the weights.
            self._model = ctranslate2.Encoder(str(path), inter_threads=cores(), intra_threads=1)

    def states(self, sequences: Sequence[list[int]]) -> Iterator[tuple[int, Matrix]]:
        """The states of each sequence with its place, in any order. A batch has one length, and so no padding."""
        by_length = map_reduce(range(len(sequences)), lambda number: len(sequences[number]))
        batches = (batch for size, own in by_length.items() for batch in chunked(own, _BATCH_TOKENS // size + 1))

        def run(numbers: list[int]) -> Iterator[tuple[int, Matrix]]:
            output = self._model.forward_batch([sequences[number] for number in numbers])
            return zip(numbers, np.array(output.last_hidden_state), strict=True)

        for done in threaded(run, batches, cores()):
            yield from done

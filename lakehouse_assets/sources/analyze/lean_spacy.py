"""spaCy without PyTorch, which it would import for a second and 200 MB if the extra `neural` is there."""

import sys
from importlib.util import find_spec

_is_hidden = "torch" not in sys.modules and not any(
    map(find_spec, ["spacy_transformers", "spacy_curated_transformers"])
)
if _is_hidden:
    sys.modules["torch"] = None  # type: ignore[assignment]
try:
    import spacy as spacy
finally:
    if _is_hidden:
        del sys.modules["torch"]

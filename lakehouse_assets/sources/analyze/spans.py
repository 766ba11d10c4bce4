"""What a model marks in a text."""

from typing import NamedTuple

PERSON, ORGANIZATION, PLACE, OTHER = "Person", "Organization", "Place", "Other"
# Each language's corpus has its own labels.
_KINDS = {
    **dict.fromkeys(["PER", "PERS", "PERSON", "PERSNAME", "PRS", "PS"], PERSON),
    **dict.fromkeys(["ORG", "ORGANIZATION", "ORGANISATION", "ORGNAME", "OG", "GPE_ORG", "CORPORATION"], ORGANIZATION),
    **dict.fromkeys(["LOC", "LOCATION", "GPE", "GPE_LOC", "PLACENAME", "GEOGNAME", "LC"], PLACE),
}


class Span(NamedTuple):
    start: int
    end: int
    kind: str


def kind_of(label: str) -> str:
    return _KINDS.get(label.upper(), OTHER)

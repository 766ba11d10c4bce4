"""The codes of languages. People write two or three letters, and followthemoney has three."""

from functools import cache

from lakehouse_assets.errors import InvalidInput

DEFAULT = "default"
"""In a setting with a model for each language: all others."""


@cache
def language_code(language: str) -> str | None:
    from rigour.langs import iso_639_alpha3

    return iso_639_alpha3(language)


def checked(language: str, place: str) -> str:
    if code := language_code(language):
        return code
    raise InvalidInput(f'{place}"{language[:40]}" is no language: use a code such as de or deu.')


def by_code(models: dict[str, str], place: str) -> dict[str, str]:
    return {key if key == DEFAULT else checked(key, place): name for key, name in models.items()}

"""Country names in a text's language, from the Unicode locale data and followthemoney's territories."""

from functools import cache

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from rigour.territories import get_ftm_countries, get_territory, lookup_territory

_ABBREVIATIONS = {"US": "us", "USA": "us", "UK": "gb", "UAE": "ae", "DRC": "cd", "PRC": "cn", "США": "us", "РФ": "ru"}


@cache
def names(language: str) -> dict[str, str]:
    """The standard names in this language and in English, lower-cased, with their codes."""
    countries = [country for country in get_ftm_countries() if country.is_country or country.is_jurisdiction]
    found = {name: country.code for country in countries for name in (country.name, country.full_name)}
    codes = {country.code for country in countries}
    for locale in dict.fromkeys(["en", language]):
        try:
            territories = Locale.parse(locale).territories
        except (UnknownLocaleError, ValueError):
            continue
        found |= {name: code.lower() for code, name in territories.items() if code.lower() in codes}
    return {name.lower(): code for name, code in found.items()}


def standard(name: str, language: str) -> str | None:
    """The code, if this is beyond doubt the name of a country."""
    return _ABBREVIATIONS.get(name.replace(".", "")) or names(language).get(name.lower().removeprefix("the "))


def of_place(name: str, language: str) -> str | None:
    """The code for something already known to be a place: other languages, old names and capitals count too."""
    if code := standard(name, language):
        return code
    # Two or three letters would be taken for an ISO code.
    territory = lookup_territory(name) if len(name) > 3 else None
    return territory.ftm_country if territory else None


def main_country(language: str) -> str | None:
    """Where a language is at home, unless several countries with their own phone numbers share it."""
    if language in ("en", "es", "ar", "pt"):
        return None
    code = get_global("likely_subtags").get(language, "").rpartition("_")[2].lower()
    return code if code and get_territory(code) else None

"""IBANs, email addresses and phone numbers, as people write them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import phonenumbers
from schwifty import IBAN
from schwifty.exceptions import InvalidCountryCode

_GAP = r"[\s.\-\u2010-\u2015\u200b\u00ad]"
_IBAN_START = re.compile(rf"(?<![0-9])(?:(?<![A-Za-z])|(?<=IBAN))[A-Za-z]{{2}}{_GAP}?[0-9]{{2}}")
_IBAN_REST = re.compile(rf"(?:{_GAP}{{0,3}}[A-Za-z0-9]){{11,31}}")
_IBAN_CHARACTER = re.compile(r"[A-Za-z0-9]")

_DISGUISED_AT = re.compile(r" ?[(\[{] ?at ?[)\]}] ?", re.IGNORECASE)
_DISGUISED_DOT = re.compile(r" ?[(\[{] ?(?:dot|punkt) ?[)\]}] ?", re.IGNORECASE)
_DOMAIN = re.compile(r"@((?:[^\W_][\w-]{0,62}\.){1,8}[^\W\d_]{2,24})(?![\w@])")
_MAILBOX = re.compile(r"\w[\w.+%'-]*$")
_NOT_A_DOMAIN = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")

_NUMBER = re.compile(r"(?<![\w+/.-])[+(]{0,2}\d(?:[ \u00a0\u202f().\-/\u2010-\u2015]{0,3}\d){6,30}")
_PHONE_WORD = re.compile(
    r"\b(?:t[eé]l|phone|fon\b|fax|mob|cell|celular|m[oó]vil|handy|call|whatsapp|тел|моб|факс)[^\d]{0,24}$",
    re.IGNORECASE,
)


@cache
def _iban_length(country: str) -> int | None:
    with suppress(InvalidCountryCode):
        return IBAN(country, allow_invalid=True).spec.iban_length
    return None


def ibans(text: str) -> Iterator[tuple[str, int, int]]:
    """Each valid IBAN, compacted, with where it starts and ends. Its country's length says where that is."""
    for start in _IBAN_START.finditer(text):
        head = "".join(_IBAN_CHARACTER.findall(start.group())).upper()
        rest = _IBAN_REST.match(text, start.end())
        if rest is None or (length := _iban_length(head[:2])) is None:
            continue
        characters = list(_IBAN_CHARACTER.finditer(text, rest.start(), rest.end()))[: length - len(head)]
        compact, end = head + "".join(found.group() for found in characters).upper(), characters[-1].end()
        if len(compact) == length and not text[end : end + 1].isdigit() and IBAN(compact, allow_invalid=True).is_valid:
            yield compact, start.start(), end


def emails(text: str) -> set[str]:
    text = _DISGUISED_DOT.sub(".", _DISGUISED_AT.sub("@", text))
    found = set()
    for domain in _DOMAIN.finditer(text):
        mailbox = _MAILBOX.search(text[max(domain.start() - 64, 0) : domain.start()])
        if mailbox and not domain.group().lower().endswith(_NOT_A_DOMAIN):
            found.add(f"{mailbox.group().rpartition('..')[2]}{domain.group()}".lower())
    return found


def _in_region(written: str, region: str | None) -> set[str]:
    with suppress(phonenumbers.NumberParseException):
        if phonenumbers.is_valid_number(number := phonenumbers.parse(written, region)):
            return {phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)}
    # Two numbers, or a number and a postcode, may stand side by side.
    matches = phonenumbers.PhoneNumberMatcher(written, region, max_tries=20)
    return {phonenumbers.format_number(match.number, phonenumbers.PhoneNumberFormat.E164) for match in matches}


def phones(text: str, countries: Sequence[str]) -> set[str]:
    """In E.164. A national number needs a word such as "Tel." before it, and must fit one of `countries` alone."""
    found: set[str] = set()
    regions = {country[:2].upper() for country in countries} & phonenumbers.SUPPORTED_REGIONS
    for match in _NUMBER.finditer(text):
        written = match.group()
        is_announced = _PHONE_WORD.search(text[max(match.start() - 36, 0) : match.start()]) is not None
        if "+" in written:
            found |= _in_region(written, None)
        elif written.startswith("00") and (is_announced or not written.isdigit()):
            found |= _in_region(f"+{written[2:]}", None)
        elif is_announced:
            readings = {frozenset(numbers) for region in regions if (numbers := _in_region(written, region))}
            if len(readings) == 1:
                found |= readings.pop()
    return found

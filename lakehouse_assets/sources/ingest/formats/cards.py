"""vCards as people, and the entries of an iCalendar file as events."""

import binascii
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import icalendar
import vobject

from lakehouse_assets.readers.encodings import text_of
from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.content import Party, Record
from lakehouse_assets.sources.ingest.formats import markup, plain
from lakehouse_assets.sources.ingest.reading import Reading, flat
from lakehouse_assets.sources.ingest.text import with_new_lines

_OF_PERSON = {"fn": "name", "nickname": "weakAlias", "email": "email", "tel": "phone", "bday": "birthDate"}
_OF_PERSON |= {"adr": "address", "url": "website", "title": "position", "note": "notes", "org": "summary"}
_NAME_PARTS = {"given": "firstName", "additional": "middleName", "family": "lastName"}
_OF_EVENT = {"summary": "name", "description": "description", "location": "location", "url": "sourceUrl"}
_OF_EVENT |= {"dtstart": "startDate", "dtend": "endDate", "uid": "recordId", "categories": "keywords"}
_ROLES = {"organizer": "organizer", "attendee": "involved"}
_TELLING = re.compile(r"LABEL|EMAIL|SENT-BY|DELEGATED-\w+|X-(?:TITLE|ADDRESS|RESPONSE-COMMENT)")
_UNSAID = {"version", "prodid", "begin", "end", "sequence", "transp", "class", "calscale", "method", "rev"}


def _words(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(filter(None, map(_words, value)))
    return ", ".join(filter(None, (line.strip(" ,") for line in str(value).split("\n"))))


def _parameters(given: Any) -> list[str]:
    """Some have words of their own, such as a place's address or the reason for a refusal."""
    telling = (value for key, value in given.items() if _TELLING.fullmatch(key.upper()))
    return [_words(value).replace("\\n", ", ") for value in telling]


def _card(reading: Reading, text: str, lines: list[str]) -> None:
    card, found = vobject.readOne(text, allowQP=True), dict[str, list[str]]()
    for line in card.getChildren():
        key, value = line.name.lower(), getattr(line, "value", "")
        lines += _parameters(getattr(line, "params", {}))
        if isinstance(value, bytes):
            if key in ("photo", "logo"):
                with reading.part(label := f"The picture of card {len(reading.content.records) + 1}"):
                    formats.pictures.add(reading, value, label)
        elif key not in _UNSAID and (words := _words(value)) and not words.startswith("data:"):
            lines.append(words)
            if key == "n":
                found |= {prop: [_words(getattr(value, part, ""))] for part, prop in _NAME_PARTS.items()}
            # Apple gives a birthday without a year the year 1604.
            elif key in _OF_PERSON and not (key == "bday" and words.startswith("1604")):
                found.setdefault(_OF_PERSON[key], []).append(words.removeprefix("tel:").replace("\\:", ":"))
    found.setdefault("name", [" ".join(" ".join(found.get(prop, [""])[0] for prop in _NAME_PARTS.values()).split())])
    reading.content.records.append(Record("Person", found))


def _cards(reading: Reading, text: str) -> None:
    """One at a time, so that a broken card costs no other."""
    for number, card in enumerate(filter(str.strip, re.split(r"(?im)^(?=BEGIN:VCARD)", text)), 1):
        reading.content.pages.append(card)
        with reading.part(f"Card {number}"):
            _card(reading, card, lines := list[str]())
            reading.content.pages[-1] = "\n".join(lines)
    markup.add_inline_pictures(reading, re.sub(r"\n[ \t]|\\(?=,)", "", text).replace("\n", ";"))


def _values(component: Any) -> Iterator[tuple[str, Any]]:
    for key, given in component.items():
        yield from ((key.lower(), value) for value in (given if isinstance(given, list) else [given]))


def _said(value: Any) -> str:
    if isinstance(value, icalendar.vDDDTypes):
        return value.dt.isoformat() if isinstance(value.dt, date) else str(value.dt)
    if str(getattr(value, "params", {}).get("ENCODING")).upper() == "QUOTED-PRINTABLE":
        return text_of(binascii.a2b_qp(str(value).encode()), value.params.get("CHARSET"))
    written = value if isinstance(value, str) else value.to_ical()
    return written.decode(errors="replace") if isinstance(written, bytes) else str(written)


def _entry(reading: Reading, component: Any) -> Iterator[str]:
    record = Record("Event", {})
    for key, value in _values(component):
        yield from _parameters(getattr(value, "params", {}))
        if isinstance(value, icalendar.vBinary):
            name = value.params.get("FILENAME") or value.params.get("X-FILENAME") or "attachment"
            reading.add_member(flat(name), value.bytes)
        elif key in _ROLES:
            party = Party(_ROLES[key], str(value.params.get("CN", "")), re.sub(r"(?i)^mailto:", "", str(value)))
            record.parties += [party] if "@" in party.address else []
            yield str(party)
        elif key not in _UNSAID:
            yield (said := _said(value))
            if key in _OF_EVENT:
                record.properties.setdefault(_OF_EVENT[key], []).append(said)
    if component.name == "VEVENT":
        reading.content.records.append(record)


def _calendar(reading: Reading, text: str) -> None:
    # The first version of the format continues a line after an equals sign.
    text = re.sub(r"(?im)^.*QUOTED-PRINTABLE.*:(?:.*=\n)+", lambda line: line[0].replace("=\n", ""), text)
    reading.content.pages = [unfolded := re.sub(r"\n[ \t]", "", text)]
    calendars = icalendar.Calendar.from_ical(text.encode(), multiple=True)
    parts = (part for calendar in calendars for part in calendar.walk())
    entries = [part for part in parts if part.name not in ("VTIMEZONE", "STANDARD", "DAYLIGHT")]
    if not entries:
        raise ValueError("the calendar has no end")
    reading.content.pages = ["\n".join(_entry(reading, entry)) for entry in entries]
    for key, _ in (error for entry in entries for error in entry.errors):
        reading.content.lose(f"A line {key or 'of an event'} is broken.")
    if reading.content.losses:
        reading.content.pages = [with_new_lines(reading.content.text, unfolded)]


def read(reading: Reading) -> None:
    # Their parsers trip over blank lines, and over spaces at the end of a line that is not continued.
    text = "\n".join(filter(str.strip, re.split(r"\r\n?|\n", plain.decoded(reading)))) + "\n"
    text = re.sub(r"(?<![ \t])[ \t]+\n(?![ \t])", "\n", text)
    (_cards if reading.content.mime_type == kinds.VCARD else _calendar)(reading, text)

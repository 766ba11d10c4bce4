"""What runs in a worker process, so that a file that hangs or crashes its reader takes nothing else with it."""

from pathlib import Path

from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Content, Unreadable, printable
from lakehouse_assets.sources.ingest.formats import detect, mail, office, packages, plain, scans


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Unreadable) else f"The file is broken: {error or type(error).__name__}"


def _read(path: Path, name: str, members: packages.Members, has_text: bool) -> None:
    content = members.content
    content.mime_type = detect.detect(path, content.mime_type)
    schema = kinds.schema_of(content.mime_type)
    if schema == "Package":
        packages.read(path, name, members)
    elif schema == "Email":
        (mail.read if content.mime_type == kinds.MAIL else mail.read_outlook)(path, members)
    elif has_text or schema in ("Audio", "Video"):
        return
    elif schema in ("Pages", "Workbook"):
        office.read(path, content)
    elif schema in ("PlainText", "HyperText", "Table"):
        plain.read(path, content)
    elif schema == "Image":
        scans.read(path, content)
    else:
        raise Unreadable(f"There is no reader for {content.mime_type}.")


def read(path: Path, name: str, members: packages.Members, has_text: bool) -> Content:
    content = members.content
    try:
        _read(path, name, members, has_text)
    except Exception as error:
        content.fail(_reason(error))
    content.text, content.pages = printable(content.text), list(map(printable, content.pages))
    content.properties = {name: list(map(printable, values)) for name, values in content.properties.items()}
    return content


def recognise(path: Path, mime_type: str, page: int, languages: list[str]) -> str | None:
    try:
        text = scans.recognise(path, mime_type, page, languages)
    except Exception as error:
        raise Unreadable(_reason(error)) from None
    return text and printable(text)

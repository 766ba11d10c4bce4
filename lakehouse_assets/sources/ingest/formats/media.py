"""The tags of sound and film. Speech is not transcribed."""

import re

from pymediainfo import MediaInfo

from lakehouse_assets.sources.ingest import kinds
from lakehouse_assets.sources.ingest.content import Unreadable
from lakehouse_assets.sources.ingest.reading import Reading

_TAGS = {"title": "title", "performer": "author", "composer": "author", "director": "author", "comment": "summary"}
_TAGS |= {"description": "summary", "genre": "keywords", "keywords": "keywords", "writing_application": "generator"}
_DATES = {"recorded_date": "authoredAt", "encoded_date": "authoredAt", "tagged_date": "modifiedAt"}
_TECHNICAL = re.compile(
    r"other_|count|kind_of|track_type|stream|format|commercial|codec|file_|internet|overall|frame|duration|header|data"
    r"|footer|is|proportion|writing_|encoded_|(?:audio|video|text|image|menu)_(?:codecs|format|language)|unique_id|cover"
)


def read(reading: Reading) -> None:
    content = reading.content
    # Given a stream in place of a name, MediaInfo can't follow a file's references to others.
    with reading.path.open("rb") as stream:
        general, *tracks = MediaInfo.parse(stream).tracks
    if not general.format:
        raise Unreadable(f"The file is broken: its content is not the {content.mime_type} that it claims.")
    tags = general.to_data()
    for key, prop in _TAGS.items():
        content.add(**{prop: tags.get(key)})
    for key, prop in _DATES.items():
        content.add(**{prop: str(tags.get(key, "")).replace("UTC", "").strip()})
    content.add(duration=general.duration)
    if kinds.schema_of(content.mime_type) == "Audio":
        content.add(samplingRate=[track.sampling_rate for track in tracks[:1]])
    words = (str(value) for key, value in tags.items() if not _TECHNICAL.match(key) and key not in _DATES)
    content.pages = ["\n".join(dict.fromkeys(words))]
    if any(track.track_type == "Text" for track in tracks):
        content.lose("Its subtitles were not read.")

"""Images, as files or inside them: what they say as text, and which of them OCR is to read."""

import hashlib
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pi_heif
from lxml import etree
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lakehouse_assets import limits
from lakehouse_assets.sources.ingest import formats, kinds
from lakehouse_assets.sources.ingest.content import Scan, Unreadable
from lakehouse_assets.sources.ingest.formats import detect, markup
from lakehouse_assets.sources.ingest.reading import Reading

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = limits.IMAGE_PIXELS // 2  # Pillow refuses at twice this.

# Pillow would hand some others, such as EPS, to outside programs.
_FORMATS = ["JPEG", "PNG", "TIFF", "GIF", "BMP", "DIB", "WEBP", "JPEG2000", "ICO", "HEIF", "AVIF", "PPM", "PCX", "PSD"]
_LEAST_SIDES = (12, 40)
"""Anything smaller is a bullet or a rule."""
_START = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff[\xc0-\xef]|GIF8[79]a|\x28\0\0\0..\0\0..(?:\0\0|\xff\xff)\x01\0[\x01\x04\x08\x10\x18\x20]\0[\0\x03]\0\0\0",
    re.S,
)
# Office keeps a TIFF after a record header and 17 bytes, and a deflated EMF or WMF after a header and 50 bytes.
_OFFICE_TIFF = re.compile(rb"\x40\x6e\x29\xf0.{21}(?=II\*\0|MM\0\*)", re.S)
_OFFICE_METAFILE = re.compile(rb"(?:\x40\x3d\x1a|\x60\x21\x1b)\xf0.{54}(?=\x78)", re.S)
_LONGEST_CARVED = 128 * limits.MB
_EXIF = {"Artist": "author", "XPAuthor": "author", "ImageDescription": "summary", "XPComment": "summary"}
_EXIF |= {"XPTitle": "title", "XPKeywords": "keywords", "Copyright": "credit", "Software": "generator"}
_EXIF |= {"DateTimeOriginal": "authoredAt", "DateTime": "modifiedAt"}
_PNG = {"Title": "title", "Author": "author", "Description": "summary", "Comment": "summary", "comment": "summary"}


@contextmanager
def _opened(path: Path, offset: int = 0) -> Iterator[Image.Image]:
    with path.open("rb") as stream:
        stream.seek(offset)
        with Image.open(io.BytesIO(stream.read(_LONGEST_CARVED)) if offset else stream, formats=_FORMATS) as image:
            yield image


def image_of(scan: Scan) -> Image.Image:
    with _opened(scan.path, scan.offset) as image:
        if scan.frame:
            image.seek(scan.frame)
        return ImageOps.exif_transpose(image)


def _add_scans(reading: Reading, image: Image.Image, scan: Scan) -> None:
    count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    if all(side >= least for side, least in zip(sorted(image.size), _LEAST_SIDES, strict=True)):
        labels = [f"{scan.label}, page {frame + 1}" for frame in range(count)] if count > 1 else [scan.label]
        reading.content.scans += [scan._replace(frame=frame, label=label) for frame, label in enumerate(labels)]


def _append(reading: Reading, page: int, text: str) -> None:
    pages = reading.content.pages
    pages += [""] * (page + 1 - len(pages))
    pages[page] += f"\n{text}"


def carve(reading: Reading, data: bytes, page: int = 0) -> None:
    """Finds the pictures in a stream of a binary format by their own first bytes."""
    offsets = [found.start() for found in _START.finditer(data)] + [it.end() for it in _OFFICE_TIFF.finditer(data)]
    path, view = reading.write(data).path if offsets else reading.path, memoryview(data)
    for offset in offsets:
        # Other data may begin like a picture by chance.
        with (
            suppress(OSError, ValueError, Image.DecompressionBombError),
            Image.open(io.BytesIO(view[offset : offset + (1 << 20)]), "r", _FORMATS) as image,
        ):
            _add_scans(reading, image, Scan(page, f"Picture {len(reading.content.scans) + 1}", path, offset=offset))
    for found in _OFFICE_METAFILE.finditer(data):
        with suppress(zlib.error):
            inflated = zlib.decompressobj().decompress(view[found.end() :], _LONGEST_CARVED)
            reading.spend(len(inflated))
            carve(reading, inflated, page)


def _add_drawing(reading: Reading, data: bytes, page: int) -> None:
    root = markup.parse_xml(data)
    etree.strip_elements(root, "{*}style", "{*}script", "{*}metadata", with_tail=False)
    links = [link for link in root.xpath("//*[local-name()='a']/@*[local-name()='href']") if link[:1] != "#"]
    _append(reading, page, "\n".join([markup.flattened(root), *links]))
    markup.add_inline_pictures(reading, data.decode("latin-1"))


def add(reading: Reading, data: bytes, label: str, page: int = 0) -> None:
    """A picture inside a document. Text in it goes to the end of the page, which has to be filled before."""
    if not data or (digest := hashlib.sha1(data).digest()) in reading.pictures:
        return
    reading.pictures.add(digest)
    if detect.signed_as(data) in (kinds.EMF, kinds.WMF):
        _append(reading, page, formats.tika.text_of(reading.write(data).path))
        carve(reading, data, page)
    elif data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
        _add_drawing(reading, data, page)
    else:
        try:
            with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
                _add_scans(reading, image, Scan(page, label, reading.write(data).path))
        except UnidentifiedImageError:
            raise Unreadable("There is no reader for this kind of image.") from None


def _described(image: Image.Image) -> Iterator[tuple[str, str]]:
    exif = image.getexif()
    named = {ExifTags.TAGS.get(tag, ""): value for tag, value in (dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)).items()}
    for key, prop in (_EXIF | _PNG).items():
        if isinstance(value := named.get(key) or image.info.get(key), bytes):
            value = value.decode("utf-16-le" if key.startswith("XP") else "utf-8", errors="replace")
        if isinstance(value, str):
            yield prop, value.replace(":", "-", 2) if prop.endswith("At") else value


def read(reading: Reading) -> None:
    content = reading.content
    if content.mime_type in (kinds.SVG, kinds.EMF, kinds.WMF):
        add(reading, reading.path.read_bytes(), "The image")
        return
    try:
        with _opened(reading.path) as image:
            _add_scans(reading, image, Scan(0, "The image", reading.path))
            with reading.part("The description"):
                for prop, value in _described(image):
                    content.add(**{prop: value})
    except UnidentifiedImageError:
        raise Unreadable(f"The image is broken, or there is no reader for {content.mime_type}.") from None
    content.scans = [scan._replace(page=scan.frame) for scan in content.scans]

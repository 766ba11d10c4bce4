"""DjVu, through the programs of DjVuLibre. Every page is a scan, which may have a layer of text."""

import io

from PIL import Image

from lakehouse_assets.sources.ingest.content import Scan, Unreadable
from lakehouse_assets.sources.ingest.reading import Reading, output

_PACKAGE = "DjVuLibre"
_LARGEST_SIDE = 3500


def image_of(scan: Scan) -> Image.Image:
    options = ["-format=pgm", f"-page={scan.frame + 1}", f"-size={_LARGEST_SIDE}x{_LARGEST_SIDE}"]
    return Image.open(io.BytesIO(b"".join(output(_PACKAGE, "ddjvu", *options, scan.path))), formats=["PPM"])


def read(reading: Reading) -> None:
    content = reading.content
    with reading.path.open("rb") as stream:
        head = stream.read(25)
    # Such a file only lists other files, which DjVuLibre would look for on this machine.
    if head[12:20] == b"DJVMDIRM" and not head[24] & 0x80:
        raise Unreadable("The file is only the index of a DjVu document, whose pages are files of their own.")
    count = int(b"".join(output(_PACKAGE, "djvused", "-e", "n", reading.path)))
    content.scans = [Scan(number, f"Page {number + 1}", reading.path, "djvu", number) for number in range(count)]
    layers = b"".join(output(_PACKAGE, "djvused", "-e", "print-pure-txt", reading.path)).decode(errors="replace")
    content.pages = layers.translate(dict.fromkeys(b"\x0b\x1d\x1f", "\n")).split("\f")[:count]

"""A bar for each row of the results that says how many times as fast as a peer we are."""

import re
from html import escape

LABELS, BARS, ROW = 420, 330, 24


def draw(page):
    rows = [
        (work.replace("`", ""), float(ratio))
        for work, ratio in re.findall(r"^\| (.+?) \|.*\| ([\d.]+)x \|[^|]*\|$", page, re.M)
    ]
    unit = BARS / max([1, *(ratio for _, ratio in rows)])
    width, height = LABELS + BARS + 60, ROW * (len(rows) + 1) + 10
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for number, (work, ratio) in enumerate(rows, 1):
        y = number * ROW
        parts.append(f'<text x="{LABELS - 8}" y="{y + 16}" text-anchor="end">{escape(work[:66])}</text>')
        parts.append(f'<rect x="{LABELS}" y="{y + 3}" width="{ratio * unit:.0f}" height="{ROW - 6}" fill="#2b6cb0"/>')
        parts.append(f'<text x="{LABELS + max(ratio, 1) * unit + 6:.0f}" y="{y + 16}">{ratio:.1f}x</text>')
    parts.append(f'<path d="M{LABELS + unit:.0f} {ROW - 4}V{height - 6}" stroke="#c53030"/>')
    parts.append(f'<text x="{LABELS + unit:.0f}" y="14" text-anchor="middle" fill="#c53030">as fast as the peer</text>')
    size = f'width="{width}" height="{height}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"]
    )

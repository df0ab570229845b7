"""Draws the benchmark's ratios as an SVG bar chart, with a tick at each target."""

from html import escape

LABELS, SCALE, ROW = 330, 380, 24


def draw(rows):
    most = max(max(row.ratio, row.target) for row in rows)
    height = ROW * len(rows) + 56
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{height}" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2933">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="16" y="26" font-weight="600">'
        "The best peer's cost over thinkact's. A tick marks the target.</text>",
    ]
    for index, row in enumerate(rows):
        y, width, tick = 44 + ROW * index, SCALE * row.ratio / most, SCALE * row.target / most
        colour = "#2f7d6d" if row.ratio >= row.target else "#c98a2b"
        parts += [
            f'<text x="{LABELS - 10}" y="{y + 13}" text-anchor="end">{escape(row.label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>',
            f'<rect x="{LABELS + tick:.0f}" y="{y - 2}" width="2" height="21"/>',
            f'<text x="{LABELS + max(width, tick) + 8:.0f}" y="{y + 13}">{row.ratio:.1f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])

"""Our speed over each peer's, as bars on a logarithmic axis, so that twice and half as fast are equally long."""

import math
from html import escape

WIDTH, TOP, ROW, GAP = 860, 62, 18, 8
PEERS_END, BARS_START, BARS_END = 400, 450, 810
# It has its own background, because a page's theme need not be the one that the browser prefers.
STYLE = """
svg { font: 12px system-ui, sans-serif; fill: #1f2328; background: #fff }
.win { fill: #0969da } .loss { fill: #bc4c00 } line { stroke: #d1d9e0 } .even { stroke: #59636e }
@media (prefers-color-scheme: dark) {
  svg { fill: #e6edf3; background: #0d1117 }
  .win { fill: #4493f8 } .loss { fill: #f0883e } line { stroke: #30363d } .even { stroke: #9198a1 }
}
"""
TITLE = "Our speed divided by the peer's: to the right of 1, agentsrv is faster"


def draw(figures):
    powers = [0, *(math.log2(figure.speed) for figure in figures)]
    least, most = min(math.floor(min(powers)), -1), max(math.ceil(max(powers)), 1)

    def across(speed):
        return round(BARS_START + (math.log2(speed) - least) / (most - least) * (BARS_END - BARS_START), 1)

    rows, y = [], TOP
    for work in dict.fromkeys(figure.work for figure in figures):
        rows.append(_text(12, y + 13, work))
        for figure in (figure for figure in figures if figure.work == work):
            rows += [
                _text(PEERS_END, y + 13, figure.peer, "end"),
                *_bar(figure.speed, across(1), across(figure.speed), y),
            ]
            y += ROW
        y += GAP
    axis = []
    for power in range(least, most + 1):
        x, kind = across(2**power), "" if power else ' class="even"'
        axis.append(f'<line{kind} x1="{x}" x2="{x}" y1="{TOP - 6}" y2="{y}"/>')
        axis.append(_text(x, TOP - 12, f"1/{2**-power}" if power < 0 else str(2**power), "middle"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {y + GAP}" role="img">',
            f"<title>{TITLE}</title>\n<style>{STYLE}</style>",
            f'<text x="12" y="24" font-size="15" font-weight="600">{TITLE}</text>',
            *axis,
            *rows,
            "</svg>\n",
        ]
    )


def _bar(speed, even, end, y):
    kind, offset, anchor = ("win", 5, "start") if speed >= 1 else ("loss", -5, "end")
    return [
        f'<rect class="{kind}" x="{min(even, end)}" y="{y + 3}" width="{max(abs(end - even), 1):.1f}" height="12"/>',
        _text(end + offset, y + 13, f"{speed:.2f}" if speed < 10 else f"{speed:.0f}", anchor),
    ]


def _text(x, y, text, anchor="start"):
    return f'<text x="{x:g}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'

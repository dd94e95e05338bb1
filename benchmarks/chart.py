"""The relay beside its peers, as an SVG that needs no fonts or scripts and reads on light and dark pages."""

from html import escape

WIDTH, LABELS, LONGEST_BAR, ROW = 720, 170, 480, 22
# It has a background of its own, since a page's theme need not be the system's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --ours: #0969da; --theirs: #8c959f; font: 13px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --ours: #4493f8; --theirs: #6e7681 } }
.paper { fill: var(--paper) } text { fill: var(--ink) } .title, text.ours { font-weight: 600 }
rect.ours { fill: var(--ours) } rect.theirs { fill: var(--theirs) }
"""
TITLE = "Time as a multiple of a bare pipe's. Shorter is better."


def draw(panels):
    """All panels have one scale."""
    longest = max(ratio or 0 for ratios in panels.values() for ratio in ratios.values())
    shapes, y = [f'<text x="16" y="26">{escape(TITLE)}</text>'], 34
    for title, ratios in panels.items():
        y += ROW + 6
        shapes.append(f'<text class="title" x="16" y="{y}">{escape(title)}</text>')
        for name, ratio in ratios.items():
            y += ROW
            kind, length = (
                "ours" if name == "Sayso" else "theirs",
                round((ratio or 0) / longest * LONGEST_BAR),
            )
            figure = "no answer" if ratio is None else f"{ratio:.1f}\N{MULTIPLICATION SIGN}"
            shapes += [
                f'<text class="{kind}" x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect class="{kind}" x="{LABELS}" y="{y - 12}" width="{length}" height="15" rx="2"/>',
                f'<text class="{kind}" x="{LABELS + length + 6}" y="{y}">{figure}</text>',
            ]
    size = f'width="{WIDTH}" height="{y + 18}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {y + 18}" role="img">',
            f"<title>{escape(TITLE)}</title>",
            f"<style>{STYLE}</style>",
            f'<rect class="paper" {size} rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )

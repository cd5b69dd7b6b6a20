"""A tree drawn from left to right, as SVG and as Graphviz's DOT."""

import textwrap
import unicodedata
from collections.abc import Collection, Mapping
from html import escape

from liftproof.trees.readable.reading import Node, percent
from liftproof.wording import number, printable

# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = ("#e69f00", "#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")
_INK, _FAINT, _RIBBON, _PATH = "#1c2430", "#46505e", "#ccd3dc", "#d81b60"
_LINE, _PAD, _BEND, _WIDEST = 15, 8, 40, 18
_LABEL_CHARS, _BOX_CHARS = 26, 28

Tints = Mapping[int, tuple[int, float]]  # Each node's colour, and its strength from 0 to 1.


def _wrapped(text: str, width: int, most: int) -> list[str]:
    """Long text loses its middle, since a condition ends in what tells it from its sibling's."""
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False)
    return lines if len(lines) <= most else [*lines[: most - 3], f"{lines[most - 3]}…", *lines[-2:]]


def _width(text: str) -> float:
    """A generous guess, in pixels, since the viewer picks the font."""

    def one(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw%@…":
            return 12
        return 4.2 if letter in " iljtf.,:;()'" else 8.6 if not letter.islower() else 7.4

    return sum(map(one, text))


def _fill(tint: tuple[int, float]) -> str:
    colour, strength = PALETTE[tint[0] % len(PALETTE)], 0.06 + 0.36 * min(max(tint[1], 0), 1)
    channels = (round(255 + (value - 255) * strength) for value in bytes.fromhex(colour[1:]))
    return "#" + bytes(channels).hex()


def _box_lines(node: Node) -> list[tuple[str, bool]]:
    """Each line, and whether it is bold."""
    rest = [line for detail in node.details for line in _wrapped(detail, _BOX_CHARS, 3)]
    rest.append(f"{node.rows:,} rows, {percent(node.share)}")
    heading = _wrapped(node.verdict, _BOX_CHARS, 3)
    return [*((line, True) for line in heading), *((line, False) for line in rest)]


def _tooltip(node: Node) -> str:
    said = "; ".join([node.verdict, *node.details, f"score {number(node.score)}"])
    return printable(f"Node {node.number}: {node.rule}. {said}")


def svg(nodes: Mapping[int, Node], tints: Tints, marked: Collection[int] = ()) -> str:
    """`nodes` come depth first. An edge is as wide as its share of the rows."""
    boxes = {at: _box_lines(node) for at, node in nodes.items()}
    words = {
        at: _wrapped(node.condition, _LABEL_CHARS, 4) if at else [] for at, node in nodes.items()
    }
    levels = range(1 + max(node.level for node in nodes.values()))
    widths, runs = [0.0 for _ in levels], [0.0 for _ in levels]
    for at, node in nodes.items():
        lines = (_width(text) * (1.1 if bold else 1) for text, bold in boxes[at])
        widths[node.level] = max(widths[node.level], max(lines) + 2 * _PAD)
        runs[node.level] = max(runs[node.level], max(map(_width, words[at]), default=-_PAD) + _PAD)
    lefts = [float(_PAD)]
    for level in levels[1:]:
        lefts.append(lefts[-1] + widths[level - 1] + _BEND + runs[level])
    heights = {at: len(lines) * _LINE + _PAD for at, lines in boxes.items()}
    thick = {at: max(1.5, _WIDEST * node.share) for at, node in nodes.items()}
    reach = {at: max(heights[at] / 2, len(words[at]) * _LINE + thick[at] / 2 + 2) for at in nodes}
    middle, bottom = _rows(nodes, reach, heights)

    edges, texts = [], []
    for at, node in nodes.items():
        x, y, lit = lefts[node.level], middle[at], at in marked
        if node.parent is not None:
            start, source = lefts[node.level - 1] + widths[node.level - 1], middle[node.parent]
            bend = start + _BEND / 2
            way = f"M{start:.0f} {source:.0f}C{bend:.0f} {source:.0f} {bend:.0f} {y:.0f} "
            edges.append(
                (
                    lit,
                    f'<path d="{way}{start + _BEND:.0f} {y:.0f}H{x:.0f}" fill="none" '
                    f'stroke="{_PATH if lit else _RIBBON}" stroke-width="{thick[at]:.1f}"/>',
                )
            )
        parts = [
            f"<title>{escape(_tooltip(node))}</title>",
            f'<rect x="{x:.0f}" y="{y - heights[at] / 2:.0f}" width="{widths[node.level]:.0f}" '
            f'height="{heights[at]}" rx="5" fill="{_fill(tints[at])}" '
            f'stroke="{_PATH if lit else _RIBBON if node.children else _FAINT}" '
            f'stroke-width="{2.5 if lit else 1}"/>',
        ]
        for k, (text, bold) in enumerate(boxes[at], 1):
            parts.append(_text(text, x + _PAD, y - heights[at] / 2 + k * _LINE, bold))
        for k, text in enumerate(reversed(words[at])):
            parts.append(
                _text(text, x - runs[node.level], y - thick[at] / 2 - 5 - k * _LINE, False)
            )
        texts.append(f"<g>{''.join(parts)}</g>")
    wide, high = round(lefts[-1] + widths[-1] + _PAD), round(bottom + _PAD)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{wide}" height="{high}" '
        f'viewBox="0 0 {wide} {high}" role="img" aria-label="Decision tree" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{_INK}">'
        f'<rect width="{wide}" height="{high}" fill="#fff"/>'
    )
    return "\n".join([head, *(edge for _, edge in sorted(edges)), *texts, "</svg>\n"])


def _rows(
    nodes: Mapping[int, Node], reach: Mapping[int, float], heights: Mapping[int, int]
) -> tuple[dict[int, float], float]:
    """The height at which each node sits, and the bottom. Each subtree has a band of its own."""
    middle: dict[int, float] = {}

    def place(at: int, top: float) -> float:
        children, bottom = nodes[at].children, top
        for child in children:
            bottom = place(child, bottom)
        between = (middle[children[0]] + middle[children[-1]]) / 2 if children else top
        middle[at] = max(between, top + reach[at] + _PAD)
        return max(bottom, middle[at] + heights[at] / 2)

    return middle, place(0, 0.0)


def _text(text: str, x: float, y: float, bold: bool) -> str:
    weight = ' font-weight="bold"' * bold
    return f'<text x="{x:.0f}" y="{y:.0f}"{weight}>{escape(text)}</text>'


def dot(nodes: Mapping[int, Node], tints: Tints, marked: Collection[int] = ()) -> str:
    def quoted(lines: list[str]) -> str:
        # Graphviz reads backslash codes and HTML entities even inside quotes.
        safe = (t.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for t in lines)
        return '"' + "\\n".join(safe) + '"'

    lines = [
        "digraph tree {",
        "  rankdir=LR;",
        '  node [shape=box, style="filled,rounded", fontname=Helvetica];',
        "  edge [fontname=Helvetica, arrowhead=none];",
    ]
    for at, node in nodes.items():
        label = quoted([*(text for text, _ in _box_lines(node)), f"score {number(node.score)}"])
        colour = f'color="{_PATH if at in marked else _FAINT}"'
        look = f'fillcolor="{_fill(tints[at])}", {colour}, penwidth={1 + 3 * node.share:.2f}'
        lines.append(f"  {at} [label={label}, {look}];")
        if node.parent is not None:
            label, width = quoted(_wrapped(node.condition, _LABEL_CHARS, 8)), 1 + 9 * node.share
            lines.append(
                f"  {node.parent} -> {at} [label={label}, {colour}, penwidth={width:.2f}];"
            )
    return "\n".join([*lines, "}\n"])

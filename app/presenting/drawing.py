"""Draws a chart as SVG, with no browser and no network."""

from typing import Any

import vl_convert

from voirdire.data.cells import sanitize_multiline
from voirdire.data.types import Json

INK = "#1D2733"


def sanitize_spec(node: Any) -> Any:
    """Sanitize each string in the chart spec `node`: vl-convert aborts on what XML forbids."""
    if isinstance(node, dict):
        return {key: sanitize_spec(child) for key, child in node.items()}
    if isinstance(node, list):
        return [sanitize_spec(child) for child in node]
    return sanitize_multiline(node) if isinstance(node, str) else node


def svg(chart: Json) -> str:
    """Vega escapes the text that it draws."""
    drawn = vl_convert.vegalite_to_svg(sanitize_spec(chart), allowed_base_urls=[])
    # Some editors of figures don't know currentColor.
    return drawn.replace('fill="currentColor"', f'fill="{INK}"').replace('stroke="currentColor"', f'stroke="{INK}"')

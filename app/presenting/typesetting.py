"""The audit's tables as LaTeX and as Markdown, to go into a paper."""

import re
from collections.abc import Iterable, Mapping

from voirdire.data.cells import printable
from voirdire.presenting.report_tables import Figure, Listing

# A float can't break across pages, so a longer table is cut into several.
ROWS_PER_FLOAT = 36
LATEX_PREAMBLE = r"% These tables need \usepackage{booktabs,graphicx}."
LATEX_ESCAPES = str.maketrans(
    {
        **{sign: rf"\{sign}" for sign in "&%$#_{}"},
        # Braced, as a row that starts with one of these would be read as an option of the line break before it.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "\N{MINUS SIGN}": "$-$",
        # `printable` puts this in place of a control character, and pdfLaTeX has no glyph for it.
        "\N{REPLACEMENT CHARACTER}": "?",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
    }
)
# Markup, a bare address that would become a link, and any underscore that is not inside a word.
MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|&~$@#]|:(?=//)|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])")


def latex(listings: Mapping[str, Listing], note: str) -> str:
    """`note` goes into every caption, since a table is often lifted out alone."""
    floats = [each for name, listing in listings.items() for each in _floats(name, listing, note)]
    return "\n\n".join([LATEX_PREAMBLE, *floats]) + "\n"


def markdown(listings: Mapping[str, Listing], note: str) -> str:
    return "\n".join(_pipe_table(listing, note) for listing in listings.values())


def _caption(listing: Listing, note: str) -> str:
    has_intervals = any(isinstance(cell, Figure) and cell.span for row in listing.rows for cell in row)
    brackets = f"{listing.level} intervals are in brackets." * has_intervals
    return " ".join(filter(None, [f"{listing.title}.", brackets, note]))


def _one_line(words: str) -> str:
    return printable(" ".join(words.split()))


def _tex(words: str) -> str:
    return re.sub(r"-(?=-)", "-{}", _one_line(words).translate(LATEX_ESCAPES))


def _tex_row(cells: Iterable[str | Figure]) -> str:
    def shown(cell: str | Figure) -> str:
        if not isinstance(cell, Figure):
            return _tex(cell)
        value, span = (_tex(part).replace("-", "$-$") for part in (cell.value, cell.span))
        return rf"{value} {{\scriptsize ({span})}}" if span else value

    return " & ".join(map(shown, cells)) + r" \\"


def _floats(name: str, listing: Listing, note: str) -> Iterable[str]:
    for start in range(0, len(listing.rows), ROWS_PER_FLOAT):
        label = re.sub(r"[^a-z0-9]+", "-", name.lower()) + (f"-{start // ROWS_PER_FLOAT + 1}" if start else "")
        lines = [
            r"\begin{table}[htbp]\centering\small",
            rf"\caption{{{_tex(_caption(listing, note))}{' (Continued.)' * bool(start)}}}",
            rf"\label{{tab:{label}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(listing.header) - 1)}}}",
            r"\toprule",
            _tex_row(listing.header),
            r"\midrule",
            *map(_tex_row, listing.rows[start : start + ROWS_PER_FLOAT]),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}" + r"\clearpage" * (len(listing.rows) > start + ROWS_PER_FLOAT),
        ]
        yield "\n".join(lines)


def _pipe_table(listing: Listing, note: str) -> str:
    def escaped(words: object) -> str:
        return MARKDOWN_SIGNS.sub(r"\\\g<0>", _one_line(str(words)))

    def line(cells: Iterable[object]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    rule = line([":--", *["--:"] * (len(listing.header) - 1)])
    return "\n".join([escaped(_caption(listing, note)), "", line(listing.header), rule, *map(line, listing.rows), ""])

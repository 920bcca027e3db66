"""Render a table as LaTeX. It needs the booktabs and graphicx packages."""

import textwrap
from collections.abc import Iterable

from pylatexenc.latexencode import unicode_to_latex

from survey.analysis.reporting.formatting import strip_control_characters
from survey.analysis.reporting.tables import TextTable

# Symbols that occur in method names, and that pdfLaTeX accepts only as commands.
MATH_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≠≈∞"
ESCAPES = str.maketrans(
    {
        **{char: f"\\{char}" for char in "#$%&_{}"},
        # At the start of a row, LaTeX would take these for options of the line break before.
        **{char: f"{{{char}}}" for char in "[]*"},
        **{char: unicode_to_latex(char) for char in MATH_SYMBOLS},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "–": "--",
        "’": "'",
    }
)


def escape_latex(text: str) -> str:
    return strip_control_characters(text).translate(ESCAPES)


def render_latex(table: TextTable, label: str, notice: str = "") -> str:
    alignment = ("l" * table.label_column_count).ljust(len(table.header), "r")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape_latex(f'{table.caption} {notice}')}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _format_row(map(_format_heading, table.header)),
        r"\midrule",
        *(_format_row(map(escape_latex, row)) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _format_heading(name: str) -> str:
    if name == "d_z":
        return "$d_z$"
    lines = [escape_latex(line) for line in textwrap.wrap(name, 12, break_long_words=False)]
    return r"\shortstack[r]{" + r"\\".join(lines) + "}" if lines[1:] else escape_latex(name)


def _format_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"

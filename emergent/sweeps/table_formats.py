"""Formats a table of text as Markdown or LaTeX. Markup in a cell is escaped, so that it stays text."""

import re
from collections.abc import Sequence

MAX_UNWRAPPED_LENGTH = 40
"""A LaTeX column with a longer cell becomes a paragraph column, whose text wraps."""
GREEK_COMMANDS = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon varphi chi "
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
MATH_COMMANDS = {
    **dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", GREEK_COMMANDS.split(), strict=True)),
    **{"±": "pm", "≤": "leq", "≥": "geq", "≈": "approx", "≠": "neq", "∞": "infty", "×": "times", "→": "rightarrow"},
}
LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: f"${character}$" for character in "<>|"},
        **{character: f"$\\{command}$" for character, command in MATH_COMMANDS.items()},
        **dict.fromkeys(map(chr, range(32)), " "),
        # At the start of a row, a bare [ or * would be an argument of the preceding \\.
        "[": "{[}",
        "*": "{*}",
        "\\": r"\textbackslash{}",
        "^": r"\^{}",
        "~": r"\~{}",
        "−": "$-$",
    }
)


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Format ``rows``, of which the first is the header, as a Markdown table. Markup in a cell is escaped."""
    header, *body = ([_escape_markdown(cell) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def format_latex_table(rows: Sequence[Sequence[str]]) -> str:
    """Format ``rows``, of which the first is the header, as a LaTeX ``tabular`` that requires booktabs.

    Markup in a cell is escaped. Greek letters and common mathematical symbols become commands, for pdfLaTeX.
    """
    column_types = "".join(
        r"p{0.3\linewidth}" if max(map(len, column)) > MAX_UNWRAPPED_LENGTH else "l" for column in zip(*rows)
    )
    header, *body = (" & ".join(map(_escape_latex, row)) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{{column_types}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|<>*`\[\]]|\b_|_\b)", r"\\\1", text).replace("\n", " ")


def _escape_latex(text: str) -> str:
    with_minus_signs = re.sub(r"(?<!\S)-(?=\d)", "−", text)
    return with_minus_signs.translate(LATEX_ESCAPES).replace("--", "-{}-{}")

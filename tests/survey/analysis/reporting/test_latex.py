import shutil
import subprocess

import pytest

from survey.analysis.reporting import tables
from survey.analysis.reporting.latex import MATH_SYMBOLS, escape_latex, render_latex
from tests.survey.analysis.factories import analyze_rows, make_random_rows

NAMES = ["[1] 50% & more_#", "*\\input{x}", "~^$<|>", f"Müller {MATH_SYMBOLS}"]


def test_names_cannot_become_commands():
    assert escape_latex("\\input{x}\n\n50% a_b") == r"\textbackslash{}input\{x\} 50\% a\_b"
    assert escape_latex("Müller λ") == r"Müller \ensuremath{\lambda}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_tables_compile(tmp_path):
    analysis = analyze_rows(make_random_rows(0, 3, NAMES))
    text_tables = [tables.build_summary_table(analysis), tables.build_overlap_table(analysis)]
    text_tables.append(tables.build_comparisons_table(analysis, "ndcg"))
    body = "".join(render_latex(table, str(label)) for label, table in enumerate(text_tables))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Overfull" not in result.stdout

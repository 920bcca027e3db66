import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.formats.text.markup import strip_markup


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"50% of {U}sers like M\"{u}ller", "50% of Users like Müller"),
        (r"{\"O}zt\"urk, Fran\c{c}ois, Mart\'{\i}n, {\v S}ef", "Öztürk, François, Martín, Šef"),
        (r"Stra\ss e, H{\aa}kan, {\L}ukasz", "Straße, Håkan, Łukasz"),
        (r"R\&D & 5\% of a\_b \#1", "R&D & 5% of a_b #1"),
        (r"The $\lambda$-calculus and $k$-CFA", "The λ-calculus and k-CFA"),
        (r"From $5 to $10, or \$20", "From $5 to $10, or $20"),
        (r"\emph{In vivo} and {\it in vitro} \textbf{work}", "In vivo and in vitro work"),
        (r"\LaTeX{} in 5\hspace{0.167em}nm\emph{}", "LaTeX in 5nm"),
        (r"\noopsort{z}\href{http://x.example}{A link}", "A link"),
        (r"On {\$}\backslashalpha{\$} for {\$}5", "On α for $5"),
        (r"{\textless}i{\textgreater}P{\textless}/i{\textgreater} {\textless} 1", "P < 1"),
        (r"One\backslashnTwo \textbar{} \copyright{} 2009", "One Two | © 2009"),
        (r"TNF-{\textalpha} and a\textunderscore b", "TNF-α and a_b"),
        (r"The {\TeX}book", "The TeXbook"),
        (r"``Put-that-there'' -- a `demo'---twice", "“Put-that-there” – a ‘demo’—twice"),
        ("Part~2 of ~50", "Part 2 of ~50"),
        (r"Barab\{\'a\}si on \${\textbackslash}alpha\$", "Barabási on α"),
        (r"One$\backslash$nTwo \cite{x}", "One Two x"),
        ("<i>Homo</i> H<SUB>2</SUB>O<br/>next<jats:p>more</jats:p>", "Homo H₂O next more"),
        (
            "A &amp; B &#8211; &lt;i&gt;C&lt;/i&gt; &agr; &copy=1 &notes;",
            "A & B – C α &copy=1 &notes;",
        ),
        ("<script>alert(1)</script> if a<b and c>d", "<script>alert(1)</script> if a<b and c>d"),
        (r"P\~{a}!`l, P\~{a}{\copyright}ter, «irm\~{a}»", "Pál, Péter, «irmã»"),
        ("cellâ€“cell MÃ¼ller", "cell–cell Müller"),
        ("ligandâ€“protein, a â€œcaseâ€", "ligand–protein, a “case”"),
        ("Sa\u0303o\n\t Paulo, NÃO", "São Paulo, NÃO"),
        ("<inline-formula><tex-math>$k^2$</tex-math></inline-formula> ends.<>", "k² ends."),
        (r"\documentclass{minimal}\usepackage{bm}\begin{document}$$\pi$$\end{document}", "π"),
        (r"\$5 for user_a and \$10, 10~20 nm", "$5 for user_a and $10, 10~20 nm"),
        ("half \ud83d of it\0", "half \ufffd of it"),
    ],
)
def test_markup_is_converted_to_plain_text(source, expected):
    assert strip_markup(source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"$\frac{a+b}{2}\sqrt{n}$, ${a \over bc}$", "((a+b)/2)√n, (a/(bc))"),
        (r"$\left(\frac12\right)^{n+1} \ne \sqrt[3]{x+1}$", "(1/2)ⁿ⁺¹ ≠ ³√(x+1)"),
        (r"45$^{\circ}$ at 2.2$\mu$m, $10^20$", "45° at 2.2μm, 10²⁰"),
        (r"$O(n^{2}\log n)$, $\log_2 n$, $e^{-x/2}$", "O(n² log n), log₂ n, e^(-x/2)"),
        (r"$x_{i}y \leq x_\mathrm{max} < b_{i+1}$", "x_i y ≤ x_max < b_(i+1)"),
        (r"$\{0,1\}^n$, $\|x\|_2$, $\overline{x}$", "{0,1}ⁿ, ‖x‖₂, x̅"),
        (r"e\({}^{\mbox{2}}\), \[\Bbb{R}^d\], $\poly(n)$", "e², R^d, poly(n)"),
        ("10<sup>&minus;3</sup>, 2<sup><i>k</i></sup>, 1<sup>st</sup>", "10⁻³, 2^k, 1st"),
        (r"m\textsuperscript{2}, V<inf>max</inf>", "m², V_max"),
        ("L/sup /spl infin//-norm of 32/sup 3/", "L^∞-norm of 32³"),
        (
            "<mml:math><mml:mfrac><mml:mrow><mml:mi>a</mml:mi><mml:mo>+</mml:mo><mml:mi>b</mml:mi>"
            "</mml:mrow> <mml:msup><mml:mi>x</mml:mi><mml:mn>2</mml:mn></mml:msup></mml:mfrac>"
            "<mml:mo>&lt;</mml:mo><mml:msqrt><mml:mi>n</mml:mi></mml:msqrt></mml:math>",
            "((a+b)/x²)<√n",
        ),
    ],
)
def test_a_formula_keeps_its_meaning(source, expected):
    assert strip_markup(source) == expected


@pytest.mark.parametrize(
    "text",
    [
        "On {0,1}-matrices",
        "C-- and the option --verbose",
        "The {111} surface of {A, B}-free graphs",
        "while (x) { i--; } at a~b",
    ],
)
def test_text_without_latex_is_unchanged(text):
    assert strip_markup(text, is_latex=False) == text


@pytest.mark.parametrize(
    ("source", "is_latex", "expected"),
    [
        ("On {0,1}-matrices in {DNA}", False, "On {0,1}-matrices in DNA"),
        (r"M\"{u}ller, 1990--2000", False, "Müller, 1990–2000"),
        (r"On \{0,1\}-matrices of {p53}", True, "On {0,1}-matrices of p53"),
        ("C-- and {C}--", True, "C-- and C--"),
    ],
)
def test_sets_and_c_minus_minus_survive_in_latex(source, is_latex, expected):
    assert strip_markup(source, is_latex) == expected


FRAGMENTS = [
    *"\\{}$^_%&<>`'\"~- \0\ud83dÃ©\xa0",
    r"\frac",
    r"\sqrt",
    r"\url",
    r"\begin",
    "&#0;",
    "a",
]
FRAGMENTS += ["&amp;", "lt;", "<sup>", "</sup>", "<math>", "</math>", "/sup ", "/", "\u0301", r"\("]
FRAGMENTS += ["A", "0,1", "{0,1}", r"\{", r"\}"]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join), st.booleans())
def test_output_is_storable_and_stable(text, is_latex):
    stripped = strip_markup(text, is_latex)
    assert b"\0" not in stripped.encode()
    assert strip_markup(stripped, is_latex=False) == stripped

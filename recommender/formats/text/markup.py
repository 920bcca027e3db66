"""Conversion of LaTeX, HTML, MathML and double-encoded text to plain Unicode."""

import html.entities
import logging
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import ftfy
from pylatexenc import latex2text, latexwalker
from pylatexenc.macrospec import MacroSpec

logging.getLogger("pylatexenc").setLevel(logging.ERROR)  # It warns of each missing argument.

_NON_MARKUP_BYTES = bytes(set(range(32, 256)) - set(b"\x7f\\${}&<`~'-/"))

# LaTeX in prose.
_FORMULA = re.compile(
    r"""
      (?<!\\) \$\$ ([^$]{1,500}) \$\$
    | \\[(\[] (.{1,500}?) \\[)\]]
    | (?<!\\) \$ (?=[^$]{0,100}(?:\\[a-zA-Z]|[_^])) ([^$]{1,500}) (?<!\\) \$ (?!(?<=\s\$)\d) # $\pi$
    | (?<!\\) \$ (?!\s) ([^$]{1,120}) (?<![\s\\]) \$ (?!\d) # $k$, but not $5 to $10
    """,
    re.VERBOSE | re.DOTALL,
)
# Only commands go to the LaTeX decoder. That is fast, and leaves % and & in prose unchanged.
_COMMAND = re.compile(
    r"""
      \\ (?: [`'^"~=.] \s? | [bcdHkruv] (?:\s|(?=[{\\])) )         # an accent
         (?: \{ \s? \\? \w? \s? \} | \\[ij] \b \s? | [^\W\d] )     # and its letter
    | \\ (?: ss | aa | AA | ae | AE | oe | OE | [oOlLij] | text[a-z]+ ) (?![a-zA-Z]) \s?
    | \\ [a-zA-Z]+ (?: \{ (?!\}) )?
    | \\ .
    """,
    re.VERBOSE | re.DOTALL,
)
_EXTRA_COMMANDS = {
    r"\textless": "<",
    r"\textgreater": ">",
    r"\textbar": "|",
    r"\textquotedbl": '"',
    r"\textunderscore": "_",
    r"\textminus": "-",
    r"\textslash": "/",
    r"\slash": "/",
    r"\copyright": "©",
    r"\pounds": "£",
    r"\par": " ",
}
_FONT_COMMAND = re.compile(
    r"bf|em|emph|mbox|it|rm|s[cfl]|tt|cal|scr|relax|protect|text\w*|\w+(shape|series|size|style)"
    r"|math[a-z]+|Bbb|boldsymbol|bm|boldmath|operatorname|left|right|[bB]igg?[lr]?|(no)?limits"
)
_TEXT_GREEK_PREFIX = re.compile(  # The decoder supports \alpha, but not \textalpha.
    r"(?i)(?<=\\)text(?=(?:alpha|[bz]?eta|gamma|delta|[eu]psilon|theta|iota|kappa|lambda|nu|xi|pi"
    r"|rho|sigma|tau|[pc]hi|psi|omega)\b)"
)
_INVISIBLE_COMMAND = re.compile(r"\\(?:[hv]space|href|noopsort|(?:text)?color)\{[^{}]*\}")
# Springer wraps each formula in a complete document.
_DOCUMENT = re.compile(r"(?s)\\documentclass.{1,600}?\\begin\{document\}|\\end\{document\}")
_TEXT_SCRIPT = re.compile(r"\\text(su[bp])(?:er)?script\{([^{}]*)\}")
# LaTeX that an exporter escaped a second time.
_OVER_ESCAPED = [
    (re.compile(r"\$?\\backslash\$?[nr](?![a-z])"), " "),
    (re.compile(r"\{?\$\\backslash\$\}?|\{\\textbackslash\}|\\textbackslash(?:\{\}| )?"), r"\\"),
    (re.compile(r"\\backslash(?=[a-zA-Z])"), r"\\"),
]
_ESCAPED_FORMULA = re.compile(
    r"(\{)?\\\$(?(1)\})(?!\s)([^$]{1,120})(?<!\s)(?(1)\{)\\\$(?(1)\})(?!\d)"
)
_ESCAPED_BRACE = re.compile(r"\\([{}])")
_TYPOGRAPHY = [
    ("!`", re.compile(r"!`(?=\w)"), "¡"),
    ("``", re.compile(r"``([^`]{0,500}?)(?:''|\")"), r"“\1”"),
    ("''", re.compile(r"(?<!\S)''([^']{1,500})''"), r"“\1”"),
    ("`", re.compile(r"(?<![^\s{(])`([^`]{1,500}?)'(?!\w)"), r"‘\1’"),
    ("--", re.compile(r"(?<!-)---(?!-)"), "—"),
    ("--", re.compile(r"(?<!-)(?<!\bC)(?<!\{C\})--(?!-)"), "–"),  # C-- is a language.
    ("~", re.compile(r"(?<=[\w.,])(?!(?<=\d)~\d)~(?=[\w\\{])"), " "),  # But not in 10~20.
]
# A command, opening quotes, or braces that protect capitals.
_LATEX_EVIDENCE = re.compile(r"""\\[a-zA-Z`'^"~=.&%_#${}]|``|\{(?=[^{}A-Z]*+[A-Z])[^{}]*+\}""")
# The braces of a set, such as {0,1}, are masked by lookalikes while LaTeX's own are removed.
_SET_ELEMENTS = r"((?:[^\s{}❴❵\\,]{1,5}, ?){1,20}[^\s{}❴❵\\,]{1,5})"
_SET = re.compile(rf"\{{{_SET_ELEMENTS}\}}")
_ESCAPED_SET = re.compile(rf"\\\{{{_SET_ELEMENTS}\\\}}")
_MASKED_SET = re.compile(f"❴{_SET_ELEMENTS}❵")

# HTML and XML. Only formatting tags are removed: a title may be about <script> or List<T>.
_BLOCK_TAGS = "p|br|div|li|ul|ol|h[1-6]|blockquote|para|sec|title|abstracttext|jats:(?:p|sec|title)"
_INLINE_TAGS = (
    "a|b|i|u|em|strong|su[bp]|inf|span|font|scp?|it|italic|bold|tt|small|code|ext-link"
    "|(?:inline-)?formula|tex(?:-math)?|alternatives|underline|monospace|named-content"
    r"|(?:jats|mml):\w+"
)
_ATTRIBUTE = r"""\s+[\w:-]+=(?:"[^"<]*"|'[^'<]*'|[^\s<>"']+)"""
_TAG = re.compile(rf"(?i)</?(?:({_BLOCK_TAGS})|{_INLINE_TAGS})(?:{_ATTRIBUTE})*\s*/?>")
_SCRIPT_TAG = re.compile(r"(?i)<((?:jats:)?su[bp]|inf)(?: [^<>]*)?>(.{1,60}?)</\1>")
_MATHML = re.compile(r"(?s)<((?:mml:)?math)\b[^<>]*>(.{1,5000}?)</\1>")
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,30};)")
_SGML_GREEK = {  # Publishers write &agr; for alpha, which is not an HTML entity.
    f"{name}gr;": chr(0x3B1 + index)
    for index, name in enumerate("a b g d e z ee th i k l m n x o p r sf s t u ph kh ps oh".split())  # noqa: SIM905
}
# IEEE writes L/sup 2/ and /spl alpha/, and ends its older abstracts with <<ETX>> or <>.
_IEEE_SYMBOL = re.compile(r"/spl (\w+)/")
_IEEE_SCRIPT = re.compile(r"/(su[bp]) ([^/ ]{1,20})/")
_IEEE_END_MARK = re.compile(r"(?<=[.?]) ?<(?:<ETX>)?>$")

# Double encoding.
_MOJIBAKE = re.compile("[Â-ô‚√][^\0-\x7f]|[ÂÃ] ")
_LOWERCASED_MOJIBAKE = re.compile("ã(?=[¡¤§¨©³¶¼])")  # As in CiteULike's author names.
_CONTROL_CHARACTER = re.compile("[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\ufeff]")

# Formulas.
_SCRIPT_CHARACTERS = "0123456789+-−=()"
_SUPERSCRIPTS = str.maketrans(f"{_SCRIPT_CHARACTERS}ni∘'′*", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ⁿⁱ°′′*")
_SUBSCRIPTS = str.maketrans(_SCRIPT_CHARACTERS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")
_FUNCTION = re.compile(r"log|ln|lg|exp|(arc)?(sin|cos|tan)h?|min|max|lim|sup|inf|det|dim|b?mod")
_SINGLE_TERM = re.compile(r"\d+(\.\d+)?|[^\W\d_][⁰¹²³⁴-⁹₀-₉]*|\W|\([^()]*\)")
_BOUNDARY = "\0"  # Becomes a space between letters, as in n log n, and is otherwise removed.
_WORD_BOUNDARY = re.compile(r"(?<=\w)\0+(?=[^\W_⁰¹²³⁴-⁹₀-₉])")
_LATEX_BY_MATHML_TAG = {
    "msup": r"{\msup",
    "msub": r"{\msub",
    "msubsup": r"{\msubsup",
    "mfrac": r"{\frac",
}
_FORMULA_SYMBOLS = {
    **{"over": "/", "colon": ": ", "lt": "<", "gt": ">", "ne": "≠", "|": "‖", "Vert": "‖"},
    **{"{": "❴", "lbrace": "❴", "}": "❵", "rbrace": "❵"},
}


def strip_markup(text: str, is_latex: bool = True) -> str:
    """Return `text` as plain Unicode.

    With `is_latex=False`, braces, `--` and `~` are kept unless the text itself shows that it is
    LaTeX. A call with `is_latex=False` leaves the result of any earlier call unchanged.
    """
    if _is_plain(text):
        return text
    text = apply_until_stable(partial(_strip_markup_once, is_latex=is_latex), text)
    return _MASKED_SET.sub(r"{\1}", text) if "❴" in text else text


def unescape_identifier(text: str) -> str:
    """Return a URL, DOI or reference without the escapes that BibTeX exporters add."""
    if _is_plain(text):
        return text
    text = re.sub(r"\\text[a-z]+ ?", lambda match: _decode_command(match[0]), text)
    text = text.replace(r"$\backslash$n", " ")  # Mendeley's separator between URLs.
    text = re.sub(r"\\url\b|\$\\backslash\$|[\\{}]", "", text.replace(r"$\sim$", "~"))
    text = _ENTITY.sub(_decode_entity, text)
    return _CONTROL_CHARACTER.sub("", ftfy.fixes.fix_surrogates(text)).strip()


def apply_until_stable(transform: Callable[[str], str], text: str) -> str:
    """Apply `transform` until `text` stops changing, since exporters escape escaped text."""
    for _ in range(10):
        if (transformed := transform(text)) == text:
            break
        text = transformed
    return text


def _is_plain(text: str) -> bool:
    """Return True if `text` certainly needs no change. This is the fast path for most text."""
    if not text.isascii() and not (
        text.isprintable() and unicodedata.normalize("NFC", _fix_encoding(text)) == text
    ):
        return False
    signs = text.encode().translate(None, _NON_MARKUP_BYTES)
    if signs and (signs.strip(b"'-/") or "--" in text or "''" in text or "/s" in text):
        return False
    return "  " not in text and text.strip() == text


def _strip_markup_once(text: str, is_latex: bool) -> str:
    text = _fix_encoding(text)
    if "math" in text:
        text = _MATHML.sub(lambda match: _convert_mathml(html.unescape(match[2])), text)
    text = _strip_latex(text, is_latex)
    if "/s" in text:
        text = _IEEE_SYMBOL.sub(lambda name: html.entities.html5.get(f"{name[1]};", name[1]), text)
        text = _IEEE_SCRIPT.sub(_convert_script, text)
    if "&" in text:
        text = _ENTITY.sub(_decode_entity, text)
    text = _fix_encoding(text)  # Commands and entities can spell double-encoded letters too.
    if "<" in text:
        text = _SCRIPT_TAG.sub(_convert_script, _IEEE_END_MARK.sub("", text))
        text = _TAG.sub(lambda match: " " if match[1] else "", text)
    if not text.isprintable():
        text = _CONTROL_CHARACTER.sub("", text)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _convert_script(match: re.Match[str]) -> str:
    format_script = _format_superscript if match[1].lower().endswith("sup") else _format_subscript
    return format_script(_TAG.sub("", match[2]))


def _decode_entity(match: re.Match[str]) -> str:
    name = match[1]
    if name.startswith("#"):
        return html.unescape(f"&{name}")
    return html.entities.html5.get(name) or _SGML_GREEK.get(name, f"&{name}")


def _fix_encoding(text: str) -> str:
    if text.isascii():
        return text
    text = _LOWERCASED_MOJIBAKE.sub("Ã", ftfy.fixes.fix_surrogates(text))
    if not _MOJIBAKE.search(text):  # ftfy's own check takes longer than parsing the file.
        return text
    text = ftfy.fix_encoding(text)
    # If one character has lost its last byte, ftfy leaves all the others unchanged too.
    return re.sub(
        "â€[^\0-\x7f]?", lambda match: ftfy.fix_encoding(match[0]).replace("â€", "”"), text
    )


def _strip_latex(text: str, is_latex: bool) -> str:
    has_latex = is_latex or bool(_LATEX_EVIDENCE.search(_SET.sub("", text)))
    has_commands = "\\" in text or "$" in text
    if has_commands:
        for pattern, replacement in _OVER_ESCAPED:
            text = pattern.sub(replacement, text)
        text = _ESCAPED_FORMULA.sub(lambda match: f"${_unescape_braces(match[2])}$", text)
        text = _INVISIBLE_COMMAND.sub("", _DOCUMENT.sub("", text))
        text = _FORMULA.sub(lambda match: _convert_formula("".join(match.groups(""))), text)
    if not has_latex:
        return text
    for substring, pattern, replacement in _TYPOGRAPHY:
        if substring in text:
            text = pattern.sub(replacement, text)
    if has_commands:
        text = _unescape_braces(_ESCAPED_SET.sub(r"❴\1❵", text))
        text = _TEXT_SCRIPT.sub(r"<\1>\2</\1>", text)
        text = _COMMAND.sub(lambda match: _decode_command(match[0]), text)
    if not is_latex:
        text = _SET.sub(r"❴\1❵", text)
    return text.replace("{", "").replace("}", "")


def _unescape_braces(text: str) -> str:
    return _ESCAPED_BRACE.sub(r"\1", text)


@lru_cache(maxsize=10_000)
def _decode_command(command: str) -> str:
    if symbol := _EXTRA_COMMANDS.get(command.rstrip("{ ")):
        return symbol
    command = _TEXT_GREEK_PREFIX.sub("", command)
    source = re.sub(r"(?<=[^\\])([%&])", r"\\\1", command.rstrip("{"))
    try:
        text = _COMMAND_DECODER.latex_to_text(source)
    except Exception:  # pylatexenc raises many types for a command without its arguments.
        text = ""
    if re.search(r"%[s(]|^<.*>$", text):  # Or it returns a template, or a placeholder like <cit.>.
        return ""
    name, text = command[1:], text.replace("\N{MODIFIER LETTER CIRCUMFLEX ACCENT}", "^")
    # An unknown command without an argument is usually a name, such as \TeX.
    return name if not text and name.isalpha() and not _FONT_COMMAND.fullmatch(name) else text


@lru_cache(maxsize=10_000)
def _convert_formula(formula: str) -> str:
    """Return a LaTeX formula, given without its dollar signs, as one line of text."""
    if not re.search(r"[\\^_]", formula):
        return formula
    source = re.sub(r"(?<!\\)([%&])", r"\\\1", formula)
    source = re.sub(r"([_^])\s*(\d+|\\[a-zA-Z]+(?:\{[^{}]*\})*)", r"\1{\2}", source)
    source = re.sub(r"(?<!\\)_", r"\\subscript ", source).replace("^", r"\superscript ")
    source = re.sub(r"\{([^{}]*)\\over(?![a-z])([^{}]*)\}", r"\\frac{\1}{\2}", source)
    if r"\}" not in source:  # An unpaired brace was escaped by mistake.
        source = source.replace(r"\{", "")
    try:
        text = _FORMULA_DECODER.latex_to_text(source, latex_context=_FORMULA_SYNTAX)
    except Exception:  # As in _decode_command().
        return formula.replace("\\", "")
    text = re.sub(r"(?<= )[×·±∼≈≤≥≠∈→](?=\S)", r"\g<0> ", text)  # Commands consume a space.
    text = re.sub(r"\((\([^()]*\))\)", r"\1", text)
    return _WORD_BOUNDARY.sub(" ", text).replace(_BOUNDARY, "").strip()


def _convert_mathml(markup: str) -> str:
    """Return MathML as one line of text, by way of LaTeX: each element becomes a group."""

    def convert_tag(match: re.Match[str]) -> str:
        is_closing, name, is_empty = match.groups()
        if name == "msqrt":
            return "}}" if is_closing else r"{\sqrt{"
        return "{}" if is_empty else "}" if is_closing else _LATEX_BY_MATHML_TAG.get(name, "{")

    markup = re.sub(r"(?s)<((?:mml:)?annotation(?:-xml)?)\b.*?</\1>", "", markup)
    markup = re.sub(r">\s+<", "><", re.sub(r"[{}]", r"\\\g<0>", markup))
    formula = re.sub(r"<(/?)(?:mml:)?([a-z]+)\b[^<>]*?(/?)>", convert_tag, markup)
    return _convert_formula(formula).replace("{", "").replace("}", "")


def _format_superscript(text: str) -> str:
    is_suffix = text in ("st", "nd", "rd", "th", "®", "™")
    return text if is_suffix else _format_script(text, "^", _SUPERSCRIPTS)


def _format_subscript(text: str) -> str:
    return _format_script(text, "_", _SUBSCRIPTS)


def _format_script(text: str, operator: str, translation: dict[int, int]) -> str:
    """Use Unicode's small forms if `translation` has all characters, and else `operator`."""
    text = text.strip()
    if all(ord(character) in translation for character in text):
        return text.translate(translation)
    return operator + (text if text.isalpha() else _add_parentheses(text))


def _add_parentheses(text: str) -> str:
    text = text.strip()
    return text if _SINGLE_TERM.fullmatch(text) else f"({text})"


def _format_fraction(numerator: str, denominator: str) -> str:
    return f"({_add_parentheses(numerator)}/{_add_parentheses(denominator)})"


def _get_boundary(script: str) -> str:
    return _BOUNDARY if script.isalpha() else ""


# Each macro's argument specification for pylatexenc, and the function that formats its arguments.
_FORMULA_MACROS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(["frac", "dfrac", "tfrac", "nicefrac"], ("{{", _format_fraction)),
    "sqrt": ("[{", lambda degree, text: f"{_format_superscript(degree)}√{_add_parentheses(text)}"),
    "binom": ("{{", lambda n, k: f"C({n}, {k})"),
    "superscript": ("{", lambda text: _format_superscript(text) + _get_boundary(text)),
    "subscript": ("{", lambda text: _format_subscript(text) + _get_boundary(text)),
    "msup": ("{{", lambda base, above: base + _format_superscript(above)),
    "msub": ("{{", lambda base, below: base + _format_subscript(below)),
    "msubsup": (
        "{{{",
        lambda base, below, above: base + _format_subscript(below) + _format_superscript(above),
    ),
    "overline": ("{", lambda text: "".join(f"{sign}\N{COMBINING OVERLINE}" for sign in text)),
}


class _FormulaDecoder(latex2text.LatexNodes2Text):
    def macro_node_to_text(self, node: Any) -> str:
        name = node.macroname
        if name in _FORMULA_MACROS:
            return _FORMULA_MACROS[name][1](*map(self.node_to_text, node.nodeargd.argnlist))
        if name in _FORMULA_SYMBOLS:
            return _FORMULA_SYMBOLS[name]
        if _FUNCTION.fullmatch(name):
            return _BOUNDARY + name + _BOUNDARY
        if self.latex_context.get_macro_spec(name):
            return super().macro_node_to_text(node)
        arguments = "".join(map(self.node_to_text, getattr(node.nodeargd, "argnlist", [])))
        is_visible = name.isalpha() and not _FONT_COMMAND.fullmatch(name)
        return name + arguments if is_visible else arguments


_COMMAND_DECODER = latex2text.LatexNodes2Text()
_FORMULA_DECODER = _FormulaDecoder(strict_latex_spaces=False)
_FORMULA_SYNTAX = latexwalker.get_default_latex_context_db()
_FORMULA_SYNTAX.add_context_category(
    "formulas", [MacroSpec(name, spec) for name, (spec, _) in _FORMULA_MACROS.items()], prepend=True
)

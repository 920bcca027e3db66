"""BibTeX and BibLaTeX, from reference managers, Web of Science and Scopus."""

import logging
import re
from collections.abc import Iterator

from bibtexparser import model
from bibtexparser.middlewares.names import split_multiple_persons_names
from bibtexparser.splitter import Splitter

from recommender.formats.dataset import Skipped
from recommender.formats.io.files import (
    FIELD_TOO_LONG,
    MAX_FIELD_LENGTH,
    MAX_NESTING_DEPTH,
    NESTING_TOO_DEEP,
    File,
)
from recommender.formats.readers import scopus, web_of_science
from recommender.formats.records import Record, is_recommendable
from recommender.formats.text.bylines import split_han_names
from recommender.formats.text.fields import RATING_BY_STARS, find_arxiv_id, find_citeulike_id
from recommender.formats.text.markup import strip_markup, unescape_identifier

SIGNATURE = re.compile(r"^[ \t]*@ *([a-zA-Z]+)(?:[ -][a-zA-Z]+(?=\{))?(\s*)([{(])", re.MULTILINE)
REFERENCES_MARKER = re.compile(r"^\s?(?:Cited-References|references) ?= ?\{", re.MULTILINE)
MAX_MACRO_EXPANSION = 10_000
CHUNK_LENGTH = 20_000
VENUE_FIELDS = ("journal", "journaltitle", "booktitle", "school", "institution", "publisher")

logging.getLogger("bibtexparser").setLevel(logging.CRITICAL)  # The import report has its errors.

_COMMENTED_ENTRY = re.compile(r"^[ \t]*%[^\n@]*@.*", re.MULTILINE)
_MISSING_KEY = re.compile(
    r"""(?i)(@(?!string)[a-z]+[ \t]*[{(])(?:(?=\s*[\w-]+\s*=\s*[{"\d])|[^\s,{}=]*=[^\s,{}]*,)"""
)
_WRAPPED_ESCAPE = re.compile(r"\\\n {3}([{}])")  # Web of Science wraps lines even inside \}.
_DELIMITER = re.compile(r'(?<!\\)[{}"#]')
_NEWLINE = re.compile(r"(?<![,;])\n(?![ \t])")  # A wrapped line is indented.
_SEMICOLON = re.compile(";")
_COMMA = re.compile(r"(?<!\\)[,，]")
_ENTITY = re.compile(r"\{?\\?&\}?#?\w{1,30};")  # Its semicolon is not a separator.
_RATING_FIELDS = {"priority": "([0-5])", "ranking": "rank([1-5])", "rating": "([1-5])"}


class _MalformedEntryError(Exception):
    pass


class _Fields(dict[str, list[str]]):
    """An entry's values by lowercase field name. A field may be repeated."""

    def get_all(self, *names: str) -> list[str]:
        return [value for name in names for value in self.get(name, [])]

    def get_first(self, *names: str) -> str:
        return next((self[name][0].strip() for name in names if name in self), "")


def read_records(file: File) -> Iterator[Record | Skipped]:
    entries: list[tuple[int, _Fields]] = []
    macros: dict[str, str] = {}
    for line, block in _iter_blocks(file):
        try:
            if isinstance(block, model.String):
                macros[block.key.lower()] = _evaluate_value(file, line, block.value, macros)
            elif isinstance(block, model.Entry):
                entries.append((line, _parse_fields(file, line, block, macros)))
            elif isinstance(block, model.ParsingFailedBlock):
                raise _MalformedEntryError
        except _MalformedEntryError:
            yield Skipped(file.name, line, "malformed: check its key, commas, braces and quotes.")
    separator = _detect_separator([text for _, fields in entries for text in _get_keywords(fields)])
    for line, fields in _resolve_crossrefs(entries):
        yield _build_record(line, fields, separator)


def count_entries(file: File) -> int:
    """Return the number of entries, without parsing them."""
    types = (match[1].lower() for match in SIGNATURE.finditer(file.text))
    return sum(name not in ("string", "comment", "preamble") for name in types)


def _iter_blocks(file: File) -> Iterator[tuple[int, model.Block]]:
    """Yield each block with its line. Splitting in chunks keeps garbage collection cheap."""
    # The splitter misses an entry whose type has two words or whose brace is on the next line.
    text = SIGNATURE.sub(r"@\1\3\2", _COMMENTED_ENTRY.sub("", file.text))
    text = _MISSING_KEY.sub(r"\1,", text)  # It requires a comma after the key, before any =.
    text = _WRAPPED_ESCAPE.sub(r"\\\1\n ", text)
    text = text.replace("\\\n", "\\ \n")  # It does not count a line that ends in a backslash.
    start, line = 0, 1
    while start < len(text):
        next_entry = SIGNATURE.search(text, start + CHUNK_LENGTH)
        chunk = text[start : next_entry.start() if next_entry else None]
        yield from _split_blocks(chunk, line)
        start, line = start + len(chunk), line + chunk.count("\n")


def _split_blocks(text: str, first_line: int) -> Iterator[tuple[int, model.Block]]:
    for block in Splitter(text).split().blocks:
        # The splitter fails an entry with a duplicate key or field, which is harmless here.
        while isinstance(block, model.ParsingFailedBlock) and block.ignore_error_block:
            block = block.ignore_error_block
        line, source = first_line + (block.start_line or 0), block.raw or ""
        if isinstance(block, model.ParsingFailedBlock) and "\\}" in source:
            # BibTeX itself counts a brace even after a backslash, as in `series = {\}`.
            yield from _split_blocks(re.sub(r"(?<!\\)\\+(?=[{}])", "", source), line)
        else:
            yield line, block


def _parse_fields(file: File, line: int, entry: model.Entry, macros: dict[str, str]) -> _Fields:
    fields = _Fields({"citation-key": [entry.key]})
    for field in entry.fields:
        name = field.key.rpartition("\n")[2].strip().lower()  # A comment may precede it.
        if value := _evaluate_value(file, line, field.value, macros):
            # BibDesk numbers its links, and the prefix x- keeps a field from being printed.
            fields.setdefault(name.removeprefix("x-").rstrip("-0123456789"), []).append(value)
    return fields


def _evaluate_value(file: File, line: int, source: str, macros: dict[str, str]) -> str:
    """Return the text of an expression such as `{a} # "b" # macro`."""
    if len(source) > MAX_FIELD_LENGTH:
        raise file.make_error(FIELD_TOO_LONG, line)
    if source.rfind("{") == 0 and source.find("}") == len(source) - 1:
        return source[1:-1].strip()
    texts, expanded_length = [], 0
    for operand in map(str.strip, _split_operands(file, line, source)):
        if operand.startswith(("{", '"')):
            texts.append(operand[1:-1])
            continue
        if "=" in operand:  # A comma is missing, so the next field is part of this one.
            raise _MalformedEntryError
        texts.append(macros.get(operand.lower(), operand))
        if (expanded_length := expanded_length + len(texts[-1])) > MAX_MACRO_EXPANSION:
            cause = f"macros expand past the limit of {MAX_MACRO_EXPANSION:,} characters."
            raise file.make_error(cause, line)
    return "".join(texts)


def _split_operands(file: File, line: int, source: str) -> Iterator[str]:
    start, depth, is_quoted = 0, 0, False
    for match in _DELIMITER.finditer(source):
        if match[0] in "{}":
            depth += 1 if match[0] == "{" else -1
            if depth > MAX_NESTING_DEPTH:
                raise file.make_error(NESTING_TOO_DEEP, line)
        elif depth == 0 and match[0] == '"':
            is_quoted = not is_quoted
        if depth == 0 and not is_quoted:
            yield source[start : match.start() if match[0] == "#" else match.end()]
            start = match.end()
    yield source[start:].partition("%")[0]


def _resolve_crossrefs(entries: list[tuple[int, _Fields]]) -> Iterator[tuple[int, _Fields]]:
    """Yield entries with the year and venue of the parent that their `crossref` names.

    A parent is omitted unless it has an author, as a book with cited chapters has.
    """
    by_key = {fields.get_first("citation-key").lower(): fields for _, fields in entries}
    parent_keys = {fields.get_first("crossref").lower() for _, fields in entries} - {""}
    for line, fields in entries:
        if "crossref" in fields and (parent := by_key.get(fields.get_first("crossref").lower())):
            inherited = {
                "date": [parent.get_first("year", "date")],
                "booktitle": [parent.get_first("booktitle", "title")],
            }
            yield line, _Fields(inherited | fields)
        elif "author" in fields or fields.get_first("citation-key").lower() not in parent_keys:
            yield line, fields


def _build_record(line: int, fields: _Fields, separator: re.Pattern[str]) -> Record:
    title, subtitle = fields.get_first("title"), fields.get_first("subtitle")
    urls = fields.get_all("url", "bdsk-url", "citeulike-linkout")
    urls += re.findall(r"https?://\S+", fields.get_first("howpublished"))
    ids = fields.get_all("citeulike-article-id")
    ids += [text for text in fields.get_all("citation-key", "url") if "citeulike" in text]
    # Scopus lists whole proceedings under their editors, who did not write them.
    is_scopus = fields.get_first("source") == "Scopus"
    byline = fields.get_first("author") if is_scopus else fields.get_first("author", "editor")
    record = Record(
        line,
        title=f"{title}: {subtitle}" if title and subtitle else title,
        authors=split_han_names(split_multiple_persons_names(byline)),
        date=fields.get_first("year", "date", "early access date", "earlyaccessdate"),
        venue=fields.get_first(*VENUE_FIELDS),
        abstract=fields.get_first("abstract"),
        dois=fields.get_all("doi"),
        urls=urls,
        tags=list(_split_keywords(fields, separator)),
        citeulike_id=next(filter(None, map(find_citeulike_id, ids)), ""),
        arxiv_id=_find_arxiv_id(fields),
        rating=_parse_rating(fields),
        is_latex=True,
    )
    _add_citation_index_fields(record, fields)
    return record


def _add_citation_index_fields(record: Record, fields: _Fields) -> None:
    """Read the fields that Scopus and Web of Science add to standard BibTeX."""

    def get_text(*names: str) -> str:
        return unescape_identifier(fields.get_first(*names))

    record.volume = get_text("volume")
    record.first_page = get_text("pages", "art_number", "article-number")
    record.recommendable = is_recommendable(get_text("document_type", "type").split(";"))
    if "cited-references" in fields:
        lines = get_text("cited-references").split("\n")
        record.references = [line.strip().removesuffix(".") for line in lines]
    elif "references" in fields:
        record.references = scopus.split_references(get_text("references"))
    if correspondence := fields.get_all("correspondence_address"):
        text = unescape_identifier("; ".join(correspondence))
        record.emails = scopus.parse_correspondence(record.authors, text)
    elif fields.keys() & {"unique-id", "author-email", "orcid-numbers"}:
        record.authors = [" ".join(name.split()) for name in record.authors]
        lines = get_text("affiliation").split("\n")
        web_of_science.add_author_details(
            record,
            " ".join(get_text("orcid-numbers").split()),
            *web_of_science.convert_bibtex_addresses(lines, record.authors),
            get_text("author-email"),
        )


def _find_arxiv_id(fields: _Fields) -> str:
    archive = fields.get_first("archiveprefix", "eprinttype") or "arXiv"
    return find_arxiv_id(
        f"{archive}:{fields.get_first('eprint')}",
        fields.get_first("volume").replace("abs/", "arXiv:"),  # As DBLP writes it.
        fields.get_first("howpublished"),
    )


def _parse_rating(fields: _Fields) -> float | None:
    """Return CiteULike's priority, JabRef's ranking or BibDesk's rating, in which 0 is none."""
    for name, pattern in _RATING_FIELDS.items():
        if stars := re.fullmatch(pattern, fields.get_first(name)):
            return RATING_BY_STARS[int(stars[1])]
    return None


def _get_keywords(fields: _Fields) -> list[str]:
    # In Mendeley's and Scopus's entries, `keywords` has the publisher's or the index's terms.
    texts = (
        fields.get_all("mendeley-tags", "author_keywords")
        or fields.get_all("keywords", "keyword", "tags")
        or fields.get_all("keywords-plus")
    )
    return [_ENTITY.sub(lambda entity: strip_markup(entity[0]), text) for text in texts]


def _detect_separator(keyword_fields: list[str]) -> re.Pattern[str]:
    """Return the file's usual separator: newlines (EndNote), semicolons (Paperpile) or commas."""
    counts = {
        separator: sum(bool(separator.search(text)) for text in keyword_fields)
        for separator in (_NEWLINE, _SEMICOLON, _COMMA)
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else _COMMA


def _split_keywords(fields: _Fields, separator: re.Pattern[str]) -> Iterator[str]:
    is_bibsonomy = "intrahash" in fields or "bibsonomy.org" in fields.get_first("biburl")
    for text in _get_keywords(fields):
        if ";" in text and separator is not _NEWLINE:
            yield from text.split(";")
        elif is_bibsonomy and "," not in text:
            yield from text.split()
        elif text.count(",") > 1 and not separator.search(text):  # Pasted from another program.
            yield from _COMMA.split(text)
        else:
            yield from separator.split(text)

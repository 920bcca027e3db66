"""Tags for the participant's pages. They cache, since rendering dominates an answer's cost."""

import re
from functools import cache, lru_cache

from django import template
from django.template.base import NodeList, Parser, Token
from django.template.defaultfilters import linebreaks_filter, urlize
from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from recommender.models import Article
from survey.models import Judgment

register = template.Library()


class ConstantNode(template.Node):
    def __init__(self, nodelist: NodeList) -> None:
        self.nodelist, self.rendered = nodelist, dict[str | None, str]()

    def render(self, context: template.Context) -> str:
        language = get_language()
        if language not in self.rendered:
            self.rendered[language] = self.nodelist.render(context)
        return self.rendered[language]


@register.tag("constant")
def parse_constant(parser: Parser, token: Token) -> ConstantNode:
    """Render the block up to `endconstant` once per language. It must not depend on the request."""
    nodelist = parser.parse(["endconstant"])
    parser.delete_first_token()
    return ConstantNode(nodelist)


@register.filter
@lru_cache(maxsize=100)
def format_text(text: str) -> SafeString:
    """Escape a study's text, split it into paragraphs, and link its URLs and addresses."""
    # Without this split, urlize drops the full stop of "(https://example.org)."
    parts = re.split(r"(?<=[)\]])(?=[.,:;!]+(?:\s|$))", text)
    return linebreaks_filter(SafeString("".join(map(urlize, parts))))


@register.filter
def format_links(article: Article) -> SafeString:
    candidates = [
        (article.wayback_url, _("CiteULike (archived)")),
        (article.doi_url, _("DOI")),
        (article.safe_url, _("Web page")),
        (article.search_url, _("Search for the title")),
    ]
    links = ((url, label) for url, label in candidates if url)
    return format_html_join(" ", '<a href="{}" target="_blank" rel="noreferrer">{}</a>', links)


@register.filter
def format_ratings(judgment: Judgment) -> SafeString:
    return _render_badges(judgment.relevance, judgment.novelty, get_language())


@cache
def _render_badges(relevance: int, novelty: int, language: str) -> SafeString:
    """`language` is only part of the cache key."""
    ratings = [Judgment.Relevance(relevance), Judgment.Novelty(novelty)]
    pairs = ((rating.value, rating.label) for rating in ratings)
    return format_html_join(" ", '<span class="mark mark-{}">{}</span>', pairs)

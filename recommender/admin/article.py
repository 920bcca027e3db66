"""A read-only, searchable admin of articles."""

from typing import Any

from django.contrib import admin
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html_join
from django.utils.text import Truncator

from recommender.admin.permissions import OwnedAdmin, filter_accessible
from recommender.corpora.search import MAX_RESULTS, search_articles
from recommender.models import Article, Corpus


class CorpusFilter(admin.SimpleListFilter):
    """Lists only accessible corpora: Django's filter would reveal the names of all."""

    title = parameter_name = "corpus"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        corpora = filter_accessible(Corpus.objects.all(), request).values_list("pk", "name")
        return [(str(pk), name) for pk, name in corpora]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Article]) -> QuerySet[Article]:
        if (corpus_id := self.value() or "") in dict(self.lookup_choices):
            return queryset.filter(corpus=int(corpus_id))
        return queryset.none() if corpus_id else queryset


class DeferredJoinPaginator(Paginator):
    """Sorts primary keys only, then fetches the page's rows, whose abstracts are large."""

    def _get_page(self, queryset: QuerySet[Article], *args: Any) -> Page:
        keys = list(queryset.values_list("pk", flat=True))
        articles = Article.objects.prefetch_related("corpus").in_bulk(keys)
        return Page([articles[key] for key in keys], *args)


class ArticleAdmin(OwnedAdmin):
    owner_field = "corpus__owner"
    list_display = ["display_title", "display_authors", "year", "key", "post_count", "corpus"]
    list_filter = [CorpusFilter]
    list_per_page = 50
    list_select_related = ()
    ordering = ["pk"]
    paginator = DeferredJoinPaginator
    sortable_by = ["display_title", "post_count"]
    search_fields = ["title"]
    search_help_text = (
        "Words of the title, authors, keywords or abstract, a DOI, or an article's id. "
        f"The best {MAX_RESULTS:,} are listed."
    )
    show_full_result_count = False
    fields = [
        "title",
        "authors",
        "year",
        "venue",
        "abstract",
        "keywords",
        "display_links",
        "recommendable",
        "key",
        "post_count",
        "corpus",
    ]

    @admin.display(description="article", ordering="title")
    def display_title(self, article: Article) -> str:
        return str(article)

    @admin.display(description="authors")
    def display_authors(self, article: Article) -> str:
        return Truncator(article.byline).chars(60)

    @admin.display(description="links")
    def display_links(self, article: Article) -> str:
        links = {
            "DOI": article.doi_url,
            "CiteULike, archived": article.wayback_url,
            "Its own page": article.safe_url,
            "Title search": article.search_url,
        }
        available = ((url, label) for label, url in links.items() if url)
        return format_html_join(" · ", '<a href="{}" rel="noreferrer">{}</a>', available)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Article]:
        return super().get_queryset(request).prefetch_related("corpus")

    def get_search_results(
        self, request: HttpRequest, queryset: Any, search_term: str
    ) -> tuple[QuerySet[Article], bool]:
        if not search_term.strip():
            return queryset, False
        corpora = filter_accessible(Corpus.objects.all(), request)
        corpus_id = request.GET.get("corpus")
        selected = [corpus for corpus in corpora if not corpus_id or corpus_id == str(corpus.pk)]
        results = search_articles(selected, search_term).prefetch_related("corpus")
        return results.order_by(*queryset.query.order_by) if "o" in request.GET else results, False

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

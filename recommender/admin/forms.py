"""The admin's forms for importing a corpus, and for selecting and evaluating methods."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django import forms
from django.conf import settings
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from recommender.corpora.storage import validate_corpus_name
from recommender.errors import InputError
from recommender.models import Corpus


@contextmanager
def raise_as_validation_error() -> Iterator[None]:
    """Convert an InputError into the ValidationError that a form displays."""
    try:
        yield
    except InputError as error:
        raise forms.ValidationError(str(error)) from error


class YearField(forms.IntegerField):
    widget = forms.NumberInput({"class": "vIntegerField"})

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, min_value=1000, max_value=2999, **options)


class CorpusNameForm(forms.Form):
    required_css_class = "required"

    name = forms.CharField(widget=forms.TextInput({"class": "vTextField", "autofocus": True}))

    def clean_name(self) -> str:
        with raise_as_validation_error():
            validate_corpus_name(self.cleaned_data["name"])
        return self.cleaned_data["name"]


class UploadForm(CorpusNameForm):
    file = forms.FileField(
        help_text="<b>Published works:</b> an export from Web of Science, Scopus, Dimensions, "
        "PubMed or the like, with its references, or any table with titles and no column of users. "
        "Put an export of several parts in one zip.<br>"
        "<b>People's libraries:</b> a table of posts (CSV, TSV or xlsx) with the columns user and "
        "article, a zip with a library for each person, CiteULike's dump, or citeulike-a as a zip."
    )
    synthetic = forms.BooleanField(
        label="The data is synthetic",
        required=False,
        help_text="Pages and exports of its studies will say so.",
    )
    keep_emails = forms.BooleanField(
        label="Keep the authors' e-mail addresses",
        required=False,
        help_text="To invite them. Web of Science, Scopus and MEDLINE give addresses. "
        "You can delete them later.",
    )
    works = forms.BooleanField(
        label="Read a library as published works",
        required=False,
        help_text="For BibTeX, RIS, CSL-JSON or Zotero's CSV, which is otherwise one user's posts.",
    )
    since = YearField(label="From the year", help_text="Older works are left out.")
    categories = forms.CharField(
        label="arXiv categories",
        required=False,
        widget=forms.TextInput({"class": "vTextField"}),
        help_text="Of arXiv's snapshot, keep only these, such as: cs.IR, cs.HC, stat",
    )
    articles = forms.FileField(
        required=False,
        help_text="Only if the posts do not describe their articles: a table with the column "
        "article, and any of title, authors, year, venue, abstract, doi, url and citeulike_id.",
    )

    fieldsets = [
        (None, {"fields": ["name", "file", "synthetic"]}),
        ("For works", {"fields": ["keep_emails", "works", "since", "categories"]}),
        ("For a table of posts", {"fields": ["articles"]}),
    ]

    def clean_categories(self) -> list[str]:
        return self.cleaned_data["categories"].replace(",", " ").split()


class MethodCheckboxes(forms.CheckboxSelectMultiple):
    """Collapses the variants, and the methods that need posts if the corpus has none."""

    variants: Container[str] = ()
    methods_needing_posts: Container[str] = ()
    has_posts = True

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        options = list(self.options(name, self.format_value(value), attrs))
        collapsed = [option for option in options if self._is_collapsed(option["value"])]
        return format_html(
            '<div id="{}" class="methods" role="group" aria-label="Methods"><div>{}</div>'
            "<details{}><summary>Variants and other methods</summary>{}</details></div>",
            attrs["id"],
            self._render_options([option for option in options if option not in collapsed]),
            " open" if any(option["selected"] for option in collapsed) else "",
            self._render_options(collapsed),
        )

    def _is_collapsed(self, method_name: str) -> bool:
        lacks_posts = method_name in self.methods_needing_posts and not self.has_posts
        return lacks_posts or method_name in self.variants

    def _render_options(self, options: list[dict[str, Any]]) -> SafeString:
        return format_html_join(
            "",
            '<label data-index="{index}"{variant}{needs_posts}>'
            '<input type="checkbox" name="{name}" value="{value}"{checked}> {label}</label>',
            (option | self._get_boolean_attributes(option) for option in options),
        )

    def _get_boolean_attributes(self, option: dict[str, Any]) -> dict[str, str]:
        method_name = option["value"]
        return {
            "checked": " checked" if option["selected"] else "",
            "variant": " data-variant" if method_name in self.variants else "",
            "needs_posts": " data-needs-posts" if method_name in self.methods_needing_posts else "",
        }


class MethodSelectionForm(forms.Form):
    selected_methods = forms.MultipleChoiceField(
        label="Methods", widget=MethodCheckboxes, required=False
    )
    custom_methods = forms.CharField(
        label="With your own parameters",
        widget=forms.Textarea({"rows": 2, "placeholder": "BM25_10:k=30,b=0.5"}),
        required=False,
    )

    def set_method_choices(
        self,
        selected: Sequence[str],
        corpus: Corpus | None = None,
        extra_choices: Mapping[str, str] | None = None,
    ) -> None:
        """Offer every registered method, with the specs in `selected` as initial values.

        `extra_choices` maps further names to their descriptions, and is listed first.
        """
        from recommender.engine.registry import list_methods

        methods = list_methods()
        summaries = {**(extra_choices or {}), **{method.name: method.summary for method in methods}}
        field: Any = self.fields["selected_methods"]
        field.choices = [
            (name, format_html("<b>{}</b> {}", name, text)) for name, text in summaries.items()
        ]
        field.widget.variants = {method.name for method in methods if method.is_variant}
        field.widget.methods_needing_posts = {
            method.name for method in methods if method.algorithm.needs_posts()
        }
        field.widget.has_posts = corpus is None or corpus.post_count > 0
        parameters = ((method.name, method.formatted_parameters) for method in methods)
        self.fields["custom_methods"].help_text = format_html(
            "One method a line, with the parameters that you change. "
            "<details><summary>Parameters and their defaults</summary>{}</details>",
            format_html_join("", "<p><b>{}</b> {}</p>", parameters),
        )
        self.initial["selected_methods"] = [spec for spec in selected if spec in summaries]
        self.initial["custom_methods"] = "\n".join(
            spec for spec in selected if spec not in summaries
        )

    def clean_custom_methods(self) -> list[str]:
        from recommender.engine.registry import parse_method, validate_model

        lines = filter(str.strip, self.cleaned_data["custom_methods"].splitlines())
        with raise_as_validation_error():
            methods = [parse_method(line) for line in lines]
            for method in methods:
                validate_model(method, settings.EMBEDDING_MODELS)
        return [method.name for method in methods]

    def get_method_specs(self) -> list[str]:
        """Return the valid methods of both fields, without duplicates, as `--method` takes them."""
        data = self.cleaned_data
        specs = data.get("selected_methods", []) + data.get("custom_methods", [])
        return list(dict.fromkeys(specs))


class EvaluationForm(MethodSelectionForm):
    split = forms.IntegerField(
        label="Seed",
        min_value=0,
        max_value=2**31 - 1,
        help_text="It decides which posts are hidden. Tune with one seed, and report with another.",
    )

    def __init__(self, corpus: Corpus, data: Any) -> None:
        from recommender.corpora.lists import get_default_split
        from recommender.corpora.loading import load_posts
        from recommender.engine.registry import get_default_methods

        super().__init__(data, initial={"split": get_default_split(corpus)}, label_suffix="")
        self.corpus = corpus
        self.set_method_choices(get_default_methods(load_posts(corpus))[0], corpus)
        if corpus.of_works:
            self.fields["split"].label = "Last year that the methods see"
            self.fields["split"].help_text = "Tune with an early year, and report with a later one."

    def clean(self) -> None:
        from recommender.corpora.lists import build_recommender
        from recommender.engine.registry import parse_method

        specs = self.get_method_specs()
        if not self.errors and not specs:
            self.add_error("selected_methods", "Choose at least one method.")
        try:
            build_recommender(self.corpus, [parse_method(spec) for spec in specs])
        except InputError as error:
            self.add_error("selected_methods", str(error))

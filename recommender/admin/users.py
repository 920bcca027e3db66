"""Admin pages for a corpus's users: their eligibility, and their e-mail addresses."""

from pathlib import Path
from tempfile import TemporaryDirectory

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils.text import slugify

from recommender.admin.pages import ObjectPagesAdmin
from recommender.corpora.emails import delete_emails, import_emails
from recommender.corpora.user_table import (
    USER_TABLE_HEADER,
    filter_unchecked,
    filter_users,
    iter_user_rows,
)
from recommender.corpora.users import find_similar_users, load_recent_works
from recommender.downloads import build_download_response
from recommender.errors import InputError
from recommender.formats.io.csv_writer import stream_csv
from recommender.jobs.queue import enqueue_job
from recommender.models import Corpus
from recommender.tasks import check_users

USER_PAGE_SIZE = 50
FILTER_LABELS = {"active": "Active", "eligible": "Eligible", "has_email": "With an address"}


class EmailUploadForm(forms.Form):
    file = forms.FileField(
        label="Table of addresses",
        help_text="A CSV or Excel file with the column email, and one of name, orcid and user. "
        "A row that fits several people is skipped.",
    )


class UserPagesAdmin(ObjectPagesAdmin):
    """Only those who may delete the corpus can read, add and delete its addresses."""

    pages = ["users", "emails", "delete_emails"]

    def users_view(self, request: HttpRequest, corpus: Corpus) -> HttpResponseBase:
        query = request.GET.get("q", "").replace("\0", "").strip()
        filters = [name for name in FILTER_LABELS if name in request.GET]
        if request.method == "POST":
            job = enqueue_job(
                f"Check the users of {corpus}",
                check_users,
                owner=request.user,
                corpus_id=corpus.pk,
                query=query,
                filters=filters,
                return_url=request.get_full_path(),
            )
            return redirect(job)
        users = filter_users(corpus, query, filters)
        unchecked = filter_unchecked(corpus, query, filters)
        can_manage = self.has_delete_permission(request, corpus)
        noun = "authors" if corpus.of_works else "users"
        if "download" in request.GET:
            eligible = filter_users(corpus, query, ["eligible"])
            eligible_keys = set(eligible.values_list("key", flat=True))
            unchecked_keys = set(unchecked.values_list("key", flat=True))
            rows = iter_user_rows(users, eligible_keys, unchecked_keys, with_emails=can_manage)
            filename = f"{slugify(corpus.name) or 'corpus'}-{noun}.csv"
            return build_download_response(filename, stream_csv(USER_TABLE_HEADER, rows, bom=True))
        paginator = Paginator(users.select_related("email"), USER_PAGE_SIZE)
        page = paginator.get_page(request.GET.get("page"))
        return self.render_page(
            request,
            "admin/recommender/corpus/users.html",
            corpus,
            title=noun.capitalize(),
            query=query,
            filters=filters,
            filter_labels=FILTER_LABELS if corpus.of_works else {"eligible": "Eligible"},
            page=page,
            rows=load_recent_works(page if page or filters else find_similar_users(corpus, query)),
            unchecked_count=unchecked.count(),
            can_manage=can_manage,
        )

    def emails_view(self, request: HttpRequest, corpus: Corpus) -> HttpResponse:
        self._require_owner(request, corpus)
        form = EmailUploadForm(request.POST or None, request.FILES or None)
        if form.is_valid():
            upload = form.cleaned_data["file"]
            with TemporaryDirectory() as directory:
                path = Path(directory, upload.name[-50:])
                path.write_bytes(upload.read())
                try:
                    messages.success(request, " ".join(import_emails(corpus, path)))
                    return redirect(request.path)
                except InputError as error:
                    form.add_error("file", str(error))
        return self.render_page(
            request,
            "admin/recommender/corpus/emails.html",
            corpus,
            title="E-mail addresses",
            form=form,
            email_count=corpus.emails.count(),
            active_count=filter_users(corpus, "", ["active", "has_email"]).count(),
        )

    def delete_emails_view(self, request: HttpRequest, corpus: Corpus) -> HttpResponse | None:
        self._require_owner(request, corpus)
        if request.method == "POST":
            messages.success(request, f"Addresses deleted: {delete_emails(corpus):,}.")
            return None
        consequence = (
            "The corpus, its hash and its studies stay as they are. Waiting invitations are not "
            "sent. An author who was invited keeps their address in that study until it closes."
        )
        return self.render_confirmation(
            request, corpus, "Delete the addresses", consequence, danger=True
        )

    def _require_owner(self, request: HttpRequest, corpus: Corpus) -> None:
        if not self.has_delete_permission(request, corpus):
            raise PermissionDenied

from django.urls import include, path, re_path, register_converter
from django.urls.converters import IntConverter

from survey.views import completion, enrollment, newcomers, rating


class PositionConverter(IntConverter):
    regex = "[0-9]{1,4}"  # Exceeds any pool's size, and fits any database's integer.


register_converter(PositionConverter, "position")

# These views do no slow work, so the server runs them on a thread of their own.
fast_patterns = [
    path("<position:position>/", rating.rate_article, name="article"),
    path("", enrollment.open_personal_link, name="resume"),
    path("welcome/", rating.request_consent, name="welcome"),
    path("next/<position:number>/", rating.answer_attention_check, name="check"),
    re_path(r"^questions/(?P<stage>before|after)/$", rating.answer_questions, name="questions"),
    path("lists/<position:position>/", rating.rate_list, name="lettered_list"),
    path("review/", rating.review_answers, name="review"),
    path("thanks/", completion.show_thanks, name="thanks"),
]

subject_patterns = [
    *fast_patterns,
    path("relevant.bib", completion.download_relevant_articles, name="relevant_articles"),
    path("withdraw/", completion.confirm_withdrawal, name="withdraw"),
    path("authors/", newcomers.search_authors, name="authors"),
    path("authors/<int:number>/", newcomers.confirm_author, name="author"),
    path("library/", newcomers.upload_library, name="upload"),
    path("library/pick/", newcomers.pick_articles, name="pick"),
    path("library/none/", newcomers.confirm_screen_out, name="give_up"),
    path("waiting/", newcomers.wait_for_pool, name="waiting"),
    path("come-back/", newcomers.show_deferred_notice, name="come_back"),
]

urlpatterns = [
    path("s/<slug:token>/", include(subject_patterns)),
    path("join/<slug:token>/", enrollment.join_study, name="join"),
    path("unsubscribe/<slug:token>/", enrollment.confirm_unsubscription, name="unsubscribe"),
]

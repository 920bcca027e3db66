"""The default texts of a new study, and presets for its questions.

Released migrations import `title`, `instructions`, `consent` and `thanks` by name.
"""

from django.utils.translation import gettext as _

PRIMING_PHRASE = "chosen for you from the ones you already know"
"""From the default instructions of earlier releases. It biases the answers on novelty."""


def title() -> str:
    return _("Which of these articles are for you?")


def instructions() -> str:
    return _(
        "You will see articles that were chosen for you, one at a time and in random order.\n\n"
        "Judge each from its title and abstract. If the abstract is missing, you may follow "
        "the links to find it, but please read no further than the abstract."
    )


def consent() -> str:
    return _(
        "Taking part is your choice. We store your answers, the time they take, and which "
        "articles you told us you know. Results are published under a pseudonym.\n\n"
        "You can withdraw at any time from your personal link, without giving a reason. "
        "That erases your answers and your contact details."
    )


def thanks() -> str:
    return _("Your answers are stored, and they help us to build better recommendations.")


def get_closing_question() -> str:
    return _("Is there anything you would like to tell us about these articles?")


def get_scale_presets() -> dict[str, dict[str, str]]:
    """Return the values of Question fields that each preset fills in, by its name."""
    low, high = [_("Strongly disagree"), _("Disagree")], [_("Agree"), _("Strongly agree")]
    middle = _("Neither agree nor disagree")
    scales = {
        "Agreement, 5 points": [*low, middle, *high],
        "Agreement, 7 points": [*low, _("Slightly disagree"), middle, _("Slightly agree"), *high],
        "Numbers, 1 to 5": list("12345"),
        "Numbers, 1 to 7": list("1234567"),
    }
    return {name: {"kind": "scale", "options": "\n".join(scales[name])} for name in scales}


def get_question_presets() -> dict[str, dict[str, str]]:
    """Return agreement questions by name. Their wording is not from a validated questionnaire."""
    statements = {
        "article": {
            "serendipity": _("This is a welcome find that I would not have looked for myself."),
            "intent_to_read": _("I intend to read this article."),
        },
        "list": {
            "diversity": _("This list covers a wide range of topics."),
            "satisfaction": _("I would be satisfied with this list of recommendations."),
        },
    }
    scale = get_scale_presets()["Agreement, 5 points"]
    return {
        f"{name.replace('_', ' ').capitalize()}, for each {stage}": (
            {"text": text, "name": name, "stage": stage} | scale
        )
        for stage, texts_by_name in statements.items()
        for name, text in texts_by_name.items()
    }

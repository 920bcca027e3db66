"""Every column of every exported table, in order. The tables are written from these lists."""

from collections.abc import Container

from survey.analysis.definitions import (
    LIST_PROPERTIES,
    MIN_PUBLIC_SUBJECTS,
    RUSHED_SECONDS,
    SCALE_PREFIX,
    SYNTHETIC_NOTICE,
    Metric,
)

Codebook = dict[str, dict[str, str]]

SUBJECT = {"subject": "The subject’s pseudonym."}
PUBLIC_SUBJECT = {
    "subject": "A name for the subject in these files alone. Only those who count are here."
}
METHOD = {"method": "The method that made the list."}
METRIC = {"metric": "A metric column of metrics.csv."}
STATUS = {
    "status": "invited, started, rated (everything, without pressing Finish), finished, "
    "screened_out or excluded. A subject counts once every article is rated, unless excluded, so "
    "one who is started and has only questions left counts too."
}
COUNTED = {"counted": "1 if the subject is in the results, else 0."}
PRIMARY = {"primary_metric": "The metric that was chosen before the study opened."}
NOT_IN_FILE = {
    "not_in_file": "How many subjects of each status, or withdrawn, have no row in this table."
}
QUALITY = {
    "flags": f"rushed (most articles took under {RUSHED_SECONDS} seconds), straight_lined (the "
    "same answers throughout), failed_check (an attention check) and claimed_twice (another "
    "subject has the same author or Prolific id), with semicolons between. A flag excludes nobody.",
    "exclusion_reason": "Why the researcher excluded the subject.",
}
INTERVAL = {
    "ci_low": "Lower end of the 95% t interval, uncorrected. Blank with fewer than two subjects.",
    "ci_high": "Upper end of that interval.",
}

JUDGMENT_COLUMNS = {
    **SUBJECT,
    **METHOD,
    "rank": "The article’s position in the list, from 1. An empty list is one row with this blank.",
    "article": "The article’s id in the corpus.",
    "relevance": "2 Relevant, 1 Somewhat relevant, 0 Not relevant; blank if not rated.",
    "novelty": "2 Novel, 1 Somewhat novel, 0 Not novel; blank if not rated.",
    "title": "The article’s title.",
    "citeulike_url": "Its address on CiteULike, if its id there is known.",
    **STATUS,
    "position": "The article’s position in the subject’s shuffled pool, from 1.",
    "seconds": "From the subject’s previous step to their first answer on this article, with "
    "any break that they took.",
    **QUALITY,
    **PRIMARY,
    "year": "The article’s year, if it is known.",
    "doi": "Its DOI, if it is known.",
    "has_abstract": "1 if it was shown with an abstract, else 0.",
    "library": "What the subject’s lists were made from: corpus (their posts), author (the works "
    "of the author that they said they are), uploaded, picked, suggested (picked among the "
    "articles nearest in text to their library), or extended (an author’s works, and picks).",
    **NOT_IN_FILE,
}
PRIVATE_COLUMNS = ["status", "seconds", *QUALITY]
"""Columns of judgments.csv that open data leaves out."""
DESIGN_COLUMNS = {
    "list_length": "The number of articles in a full list.",
    "focal_method": "The method whose pairs are the planned ones. Blank if all pairs are.",
    "margin": "The margin of equivalence on the primary metric, if there is one.",
    "open_data": "true if the subjects consented to the publication of their ratings.",
}
PROPERTY_COLUMNS = {
    name: f"A property of the whole list, blank if unknown. {metric.explanation}"
    for name, metric in LIST_PROPERTIES.items()
}
WITHHELD = (
    f"Public files without metrics.csv give no estimate where n is below {MIN_PUBLIC_SUBJECTS}."
)

SUBJECT_TABLES: Codebook = {
    "subjects.csv": {
        **SUBJECT,
        **STATUS,
        **COUNTED,
        "articles": "The size of their pool.",
        "rated": "How many of those they rated.",
        "median_seconds": "Their median time on an article.",
        **QUALITY,
    },
    "questionnaire.csv": {
        **SUBJECT,
        "stage": "before or after the ratings, or article or list for a question about each.",
        "question": "The question’s text.",
        "kind": "text, choice or scale.",
        "answer": "The text, the chosen option, or the point on the scale from 1.",
        "label": "What that point on the scale was called.",
        **STATUS,
        **COUNTED,
        "article": "The id of the article that the reply is about, if any.",
        "list": "The letter under which the list that it is about was shown, if any.",
        "methods": "The methods that made that list, with semicolons between.",
    },
}
STATISTICS_TABLES: Codebook = {
    "means.csv": {
        **METRIC,
        **METHOD,
        "n": f"Subjects with a value. A mean novelty over no articles is missing. {WITHHELD}",
        "mean": "The mean over those subjects.",
        "sd": "Their sample standard deviation.",
        **INTERVAL,
    },
    "comparisons.csv": {
        **METRIC,
        "method_a": "The first method of the pair.",
        "method_b": "The second method of the pair.",
        "n": f"Subjects with a value for both. {WITHHELD}",
        "difference": "The mean of method_a minus method_b, each subject’s rounded to 9 decimals.",
        **INTERVAL,
        "d_z": "The mean difference over its standard deviation; blank if that is 0.",
        "wins": "Subjects for whom method_a scored higher.",
        "ties": "Subjects for whom both scored the same.",
        "losses": "Subjects for whom method_b scored higher.",
        "p": "Two-sided paired sign-flip permutation test: exact up to 16 subjects, and from "
        "9,999 seeded draws above that.",
        "p_holm": "p after Holm’s correction over this metric’s planned pairs. Blank for others.",
        "planned": "true for a pair with the focal method, or for every pair if there is none. "
        "Other pairs are exploratory.",
        "p_equivalence": "The larger p of two one-sided paired t tests against the margin. Only "
        "for the planned pairs on the primary metric of a study with a margin.",
        "p_equivalence_holm": "p_equivalence after Holm’s correction over the planned pairs.",
    },
}
CODEBOOK_TABLE: Codebook = {
    "codebook.csv": {
        "file": "A table of this package.",
        "column": "One of its columns.",
        "meaning": "What the column holds.",
    },
}
SYNTHETIC_COLUMN = {"synthetic": SYNTHETIC_NOTICE}
"""The last column of every table of a synthetic study, and the value of its cells."""


def build_codebook(
    definitions: dict[str, Metric], files: Container[str], private: bool
) -> Codebook:
    """Return the columns of each table. `files` tells which per-subject tables exist."""
    scales = {
        name: f"The reply for this article, or for its whole list, behind {metric.label}."
        for name, metric in definitions.items()
        if name.startswith(SCALE_PREFIX)
    }
    judgments = JUDGMENT_COLUMNS | scales | DESIGN_COLUMNS | PROPERTY_COLUMNS
    metrics = SUBJECT | METHOD | _describe_metrics(definitions)
    if private:
        tables = {"judgments.csv": judgments, "metrics.csv": metrics | PROPERTY_COLUMNS}
        return tables | STATISTICS_TABLES | SUBJECT_TABLES | CODEBOOK_TABLE
    judgments = {name: text for name, text in judgments.items() if name not in PRIVATE_COLUMNS}
    metrics |= {"full_list": "1 if the method gave the subject a full list, else 0."}
    metrics |= PRIMARY | NOT_IN_FILE | DESIGN_COLUMNS
    tables = {"judgments.csv": judgments | PUBLIC_SUBJECT, "metrics.csv": metrics | PUBLIC_SUBJECT}
    return (
        {name: tables[name] for name in tables if name in files}
        | STATISTICS_TABLES
        | CODEBOOK_TABLE
    )


def _describe_metrics(definitions: dict[str, Metric]) -> dict[str, str]:
    return {name: f"{metric.label}. {metric.explanation}" for name, metric in definitions.items()}

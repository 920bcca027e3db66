"""Write a methods paragraph for a paper from the study's recorded settings and history."""

from collections import Counter

from survey.analysis.definitions import (
    ALPHA,
    MAX_EXACT_SUBJECTS,
    PERMUTATION_COUNT,
    SYNTHETIC_NOTICE,
)
from survey.analysis.reporting.formatting import format_count, format_count_range, join_words
from survey.analysis.reporting.verdict import get_planned_pairs
from survey.analysis.scores import MetricAnalysis
from survey.results.metadata import Disclosures, Metadata
from survey.results.results import StudyResults

PAPER = (
    "Parra and Brusilovsky, “Evaluation of Collaborative Filtering Algorithms for Recommending "
    "Articles on CiteULike” (Web 3.0 workshop at Hypertext 2009)"
)
LIBRARY_DESCRIPTIONS = {
    "corpus": "posts in the corpus",
    "author": "the posts of the author that they said they were",
    "extended": "an author’s posts together with articles that they picked",
    "uploaded": "an uploaded library",
    "picked": "articles that they picked",
    "suggested": "articles that they picked with the help of suggestions like their library",
}
ATTRITION_DESCRIPTIONS = {
    "withdrawn": "withdrew",
    "screened_out": "screened out",
    "excluded": "excluded",
    "unfinished": "did not rate every article",
}


def write_methods_paragraph(results: StudyResults) -> str:
    analysis, metadata, disclosures = results.analysis, results.metadata, results.disclosures
    sentences = [SYNTHETIC_NOTICE] if analysis.setup.synthetic else []
    if metadata:
        sentences += _describe_design(metadata) + _describe_subjects(metadata)
        sentences += [describe_recruitment(metadata), *_describe_procedure(metadata)]
    sentences += [_describe_sample(results), _describe_metric(results), *_describe_tests(analysis)]
    if disclosures:
        sentences += [_describe_blinding(disclosures), describe_changes_after_look(disclosures)]
    if metadata:
        sentences.append(describe_registration(metadata))
    return " ".join(filter(None, sentences))


def _describe_design(metadata: Metadata) -> list[str]:
    corpus, methods = metadata["corpus"], metadata["methods"]
    nouns = [noun for noun in ("users", "articles", "posts", "tags") if corpus[noun]]
    size = join_words([f"{corpus[noun]:,} {noun}" for noun in nouns])
    sentences = [
        f"We evaluated {format_count(len(methods), 'recommendation method')} in a blinded, "
        f"within-subject study after {PAPER}, run with citestudy "
        f"{metadata['versions']['citestudy']} on the corpus “{corpus['name']}” ({size})."
    ]
    if origin := corpus["origin"]:
        sentences.append(
            f"Its works were fetched from {origin['service']} on {origin['date']} with the "
            f"filter {origin['filter']}."
        )
    if corpus["of_works"] and corpus["posts"]:
        sentences.append(
            "Its users are the works’ authors, and their posts are what they wrote or cited. "
            "Ratings and tags were inferred from citations, not given by anyone: a post is rated "
            "2 if the author wrote it or cites it in two or more works and otherwise 1, and it is "
            "tagged with the keywords of those works."
        )
    return [*sentences, *map(_describe_method, methods)]


def _describe_method(method: Metadata) -> str:
    # The name and the description already give the other parameters.
    parameters = ", ".join(
        f"{name} = {value}"
        for name, value in method["parameters"].items()
        if name not in method["unused_parameters"]
        if type(value) in (int, float) or (name == "revision" and value)
    )
    description = " ".join(method["description"].split())
    sentences = [description if description.endswith((*".!?",)) else f"{description}."]
    if weights := [
        f"{name.replace('_', ' ')} = {value:g}" for name, value in method["weights"].items()
    ]:
        sentences.append(f"Its features had the weights {join_words(weights)}.")
    if method["lists_came_later"]:
        sentences.append(
            "The researchers made its lists outside the study’s software while the study was "
            "open, from the subjects’ libraries under pseudonyms. A subject began to rate only "
            "once all their lists were there."
        )
    text = " ".join(sentences if description else sentences[1:])
    return f"{method['name']}{parameters and f' ({parameters})'}: {text}"


def _describe_subjects(metadata: Metadata) -> list[str]:
    settings, users = metadata["settings"], metadata["eligibility"]
    libraries, sentences = metadata["libraries"], []
    if libraries.keys() & {"corpus", "author", "extended"}:
        lists = "a full list from every method"
        if any(method["lists_came_later"] for method in metadata["methods"]):
            lists += " that could be tried beforehand"
        if settings["allow_short_lists"]:
            lists = "any recommendation (short lists were allowed)"
        rule = (
            f"Users of the corpus were eligible with at least {settings['min_posts']:,} posts "
            f"and {lists}"
        )
        if not metadata["recruitment"]:  # Otherwise the funnel gives the number.
            noun = "active authors" if users["active_only"] else "users"
            rule += (
                f"; {users['eligible']:,} of {users['examined']:,} examined {noun} with that many "
                "posts were"
            )
        sentences.append(f"{rule}.")
    if count := settings["random_subjects"]:
        sentences.append(f"We drew {format_count(count, 'subject')} from them at random.")
    if count := metadata["subjects"]["named"]:
        sentences.append(f"We chose {format_count(count, 'subject')} by name.")
    if count := metadata["subjects"]["added_after_opening"]:
        sentences.append(f"We added {format_count(count, 'named subject')} after the study opened.")
    if libraries.get("author"):
        sentences.append(
            "Authors joined by a link, and found themselves among the corpus’s users by name or "
            "ORCID; their claims were not verified."
        )
    if set(libraries) - {"corpus"}:
        sources = [
            f"{LIBRARY_DESCRIPTIONS[source]} for {format_count(count, 'subject')}"
            for source, count in libraries.items()
        ]
        sentences.append(f"Lists were made from {join_words(sources)}.")
    return sentences


def describe_recruitment(metadata: Metadata) -> str:
    """Describe the funnel of invited authors, and compare those who finished with all invited."""
    if not (recruitment := metadata["recruitment"]):
        return ""
    counts = {stage["key"]: stage["count"] for stage in recruitment["funnel"]}
    about = "about " if recruitment["is_estimate"] else ""
    text = (
        f"Of {about}{counts['eligible']:,} eligible authors with a work in the corpus’s last three "
        f"years, {about}{counts['with_address']:,} had an e-mail address. We invited "
        f"{counts['invited']:,} of them, drawn at random; {counts['consented']:,} consented, "
        f"{counts['pooled']:,} got a pool and {counts['finished']:,} finished."
    )
    if medians := recruitment["medians"]:
        labels = {
            "post_count": "number of posts",
            "first_year": "year of their first work",
            "last_year": "year of their latest work",
        }
        contrasts = [
            f"{label} was {medians['finished'][key]} (all invited: {medians['invited'][key]})"
            for key, label in labels.items()
            if medians["finished"][key]
        ]
        text += f" Among those who finished, the median {join_words(contrasts)}."
    return text


def _describe_procedure(metadata: Metadata) -> list[str]:
    settings = metadata["settings"]
    limits = [f"published in {settings['since']} or later"] if settings["since"] else []
    limits += ["with an abstract"] if settings["abstracts_only"] else []
    limits += ["by none of the subject’s co-authors"] if settings["exclude_coauthors"] else []
    among = f", among those {join_words(limits)}" if limits else ""
    sentences = [
        f"Each method recommended up to {settings['list_length']} articles to each subject{among}.",
        "A subject’s lists were merged and shuffled into one pool, in which they rated each "
        "article once for relevance and for novelty on three-point scales, without seeing which "
        "method had recommended it.",
    ]
    question_counts = Counter(question["stage"] for question in metadata["questions"])
    if count := question_counts["article"]:
        sentences.append(
            f"They answered {format_count(count, 'further question')} on each article."
        )
    if count := question_counts["list"]:
        sentences.append(
            f"Once those answers were final, they answered {format_count(count, 'question')} on "
            "each list, shown under a letter in an order balanced across subjects."
        )
        if explained := [
            method["name"] for method in metadata["methods"] if method["has_explanations"]
        ]:
            sentences.append(f"Only there were the explanations of {join_words(explained)} shown.")
    if count := settings["attention_checks"]:
        sentences.append(
            f"Among the articles they met {format_count(count, 'attention check')}; a failure "
            "raised a flag, and did not by itself exclude anyone."
        )
    if settings["open_data"]:
        sentences.append("Subjects consented to the publication of their ratings.")
    return sentences


def _describe_sample(results: StudyResults) -> str:
    turnout, analysis = results.turnout, results.analysis
    total = f"{turnout['invited']:,} subjects"
    if analysis.setup.absent_counts is None:
        total = f"the {total} in the file"
    reasons = [
        f"{turnout[key]:,} {text}" for key, text in ATTRITION_DESCRIPTIONS.items() if turnout[key]
    ]
    sample = f"{turnout['counted']:,} of {total}" + (f" ({', '.join(reasons)})" if reasons else "")
    if lists := results.list_analysis:
        pool_size = lists.subjects.loc[lists.counted_subjects, "articles"].mean()
        sample += f", with a mean pool of {pool_size:.1f} articles"
    pairs = get_planned_pairs(analysis, analysis.primary_metric)
    counts = (analysis.means[analysis.primary_metric] if pairs.empty else pairs)["n"]
    if (counts == turnout["counted"]).all():
        return f"The analysis covers {sample}."
    return (
        f"The ratings count for {sample}, but values of the primary metric are missing: its "
        f"analysis covers {format_count_range(counts, 'subject')}."
    )


def _describe_metric(results: StudyResults) -> str:
    metric = results.analysis.definitions[results.analysis.primary_metric]
    fixed = ", fixed before the study opened," if results.metadata else ""
    explanation = metric.explanation[0].lower() + metric.explanation[1:]
    return f"The primary metric{fixed} was {metric.label}: {explanation}"


def _describe_tests(analysis: MetricAnalysis) -> list[str]:
    pairs, setup = get_planned_pairs(analysis, analysis.primary_metric), analysis.setup
    if pairs.empty:
        return ["We report means over subjects with 95% t intervals."]
    mode = "exact"
    if len(analysis.counted_subjects) > MAX_EXACT_SUBJECTS:
        mode = f"{PERMUTATION_COUNT:,} seeded draws"
        if pairs["n"].min() <= MAX_EXACT_SUBJECTS:
            mode += f", or exact for a pair with up to {MAX_EXACT_SUBJECTS} subjects"
    family = format_count(len(pairs), "planned pair" if setup.focal_method else "pair")
    holm = f", with Holm’s correction over each metric’s {family}" if len(pairs) > 1 else ""
    sentences = [
        "Methods were compared by two-sided paired sign-flip permutation tests over subjects "
        f"({mode}) at α = {ALPHA}{holm}; 95% t intervals are uncorrected."
    ]
    if setup.focal_method:
        sentences.append(
            f"The planned comparisons were those of {setup.focal_method} with each other method."
        )
    if setup.margin:
        corrected = ", corrected in the same way" if holm else ""
        sentences.append(
            f"Equivalence within {setup.margin:g} on the primary metric was tested by two "
            f"one-sided paired t tests{corrected}."
        )
    return [*sentences, *setup.caveats]


def _describe_blinding(disclosures: Disclosures) -> str:
    if not disclosures.is_sealed:
        text = "The researchers could see the results while the study was open."
    elif disclosures.early_looks:
        early_looks = format_count(len(disclosures.early_looks), "early look")
        text = f"Results were sealed during the study, with {early_looks} recorded."
    elif describe_changes_after_look(disclosures):
        text = "Results were sealed while the study was open."
    else:
        text = "Results were hidden from the researchers until the study closed."
    return f"{text} The study is still open." if disclosures.is_open else text


def describe_changes_after_look(disclosures: Disclosures) -> str:
    changes = []
    if count := disclosures.late_exclusion_count:
        changes.append(f"excluded {format_count(count, 'subject')}")
    if count := disclosures.late_inclusion_count:
        changes.append(f"took back {format_count(count, 'exclusion')}")
    return f"After a look at the results, the researchers {join_words(changes)}." if changes else ""


def describe_registration(metadata: Metadata) -> str:
    if not (protocol := metadata["protocol"]):
        return ""
    reference = f"SHA-256 {protocol['hash']}, fixed on {protocol['downloaded_on']}"
    if (count := protocol["versions_downloaded"]) > 1:
        reference += f", one of {format_count(count, 'version')}"
    if differences := "; ".join(protocol["differences"]):
        return f"The study departed from its protocol ({reference}). {differences}."
    verb = "has so far run" if metadata["state"] == "open" else "ran"
    return f"The study {verb} as its protocol says ({reference})."

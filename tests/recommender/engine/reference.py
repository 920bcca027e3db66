"""The formulas of docs/methods.md, implemented literally. Ratings are exact fractions."""

from collections import Counter
from fractions import Fraction
from math import log, log10, sqrt
from statistics import median


def get_rating(library, article):
    return Fraction(str(library[article][0]))


def compute_mean(library):
    return sum(get_rating(library, article) for article in library) / len(library)


def count_tags(library):
    return Counter(tag for _, tags in library.values() for tag in set(tags))


def compute_pearson(corpus, u, n, min_overlap=2):
    shared = u.keys() & n.keys()
    if len(shared) < min_overlap:
        return 0
    mean_u, mean_n = compute_mean(u), compute_mean(n)
    numerator = sum((get_rating(u, i) - mean_u) * (get_rating(n, i) - mean_n) for i in shared)
    squares_u = sum((get_rating(u, i) - mean_u) ** 2 for i in shared)
    squares_n = sum((get_rating(n, i) - mean_n) ** 2 for i in shared)
    return numerator / (sqrt(squares_u) * sqrt(squares_n)) if squares_u and squares_n else 0


def compute_jaccard(corpus, u, n):
    return len(u.keys() & n.keys()) / len(u.keys() | n.keys())


def compute_cosine(corpus, u, n):
    return len(u.keys() & n.keys()) / sqrt(len(u) * len(n))


def compute_bm25(corpus, u, n, k1=1.2, k3=1.2, b=0.8):
    documents = [counts for counts in map(count_tags, corpus.values()) if counts]
    l_ave = sum(document.total() for document in documents) / len(documents)
    q, d = count_tags(u), count_tags(n)
    return sum(
        log(len(documents) / sum(t in document for document in documents))
        * ((k1 + 1) * d[t] / (k1 * ((1 - b) + b * d.total() / l_ave) + d[t]))
        * ((k3 + 1) * q[t] / (k3 + q[t]))
        for t in q.keys() & d.keys()
    )


def make_nearest_rule(k):
    return lambda similar: similar[:k]


def make_threshold_rule(share):
    return lambda similar: [s for s in similar if round(s[1], 9) >= round(share * similar[0][1], 9)]


def apply_median_rule(similar):
    counts = [shared for _, _, shared in similar if shared]
    return [s for s in similar if counts and s[2] >= median(counts)]


def find_neighbors(corpus, user, u, similarity, rule):
    others = [
        (name, similarity(corpus, u, n), len(u.keys() & n.keys()))
        for name, n in corpus.items()
        if name != user
    ]
    similar = [other for other in others if round(other[1], 9) > 0]
    similar.sort(key=lambda other: (-round(other[1], 9), -other[2], other[0]))
    return [(name, value) for name, value, _ in rule(similar)]


def rank_articles(corpus, u, neighbors, weighted, tie_break_ranks, candidates):
    means = {name: compute_mean(corpus[name]) for name, _ in neighbors}
    liked = {i for name, _ in neighbors for i in corpus[name] if get_rating(corpus[name], i) > 0}
    mean_u, scored = compute_mean(u), []
    for i in liked & candidates - u.keys():
        posters = [(name, sim) for name, sim in neighbors if i in corpus[name]]
        numerator = sum(sim * (get_rating(corpus[name], i) - means[name]) for name, sim in posters)
        score = mean_u + numerator / sum(sim for _, sim in posters)
        score *= log10(1 + len(posters)) if weighted else 1
        scored.append((-round(score, 9), neighbors.index(posters[0]), tie_break_ranks[i], i, score))
    return [(i, score) for *_, i, score in sorted(scored)[:10]]

"""Prints sentence-transformers' seconds for a table's works, and the least cosine to ours."""

import csv
import sys
import time

import numpy as np
from sentence_transformers import SentenceTransformer

with open(sys.argv[1], encoding="utf-8") as file:  # noqa: PTH123
    works = sorted(csv.DictReader(file), key=lambda work: work["doi"].lower())
texts = [". ".join(filter(None, [work["title"], work["abstract"]])) for work in works]
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
started = time.perf_counter()
vectors = model.encode(texts, normalize_embeddings=True)
print(time.perf_counter() - started, (vectors * np.load(sys.argv[2])).sum(axis=1).min())

"""Print the seconds for one list by arxiv-sanity's method: a linear SVM on TF-IDF vectors."""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

works = pd.read_csv(sys.argv[1], usecols=["title", "abstract"])
texts = works["title"] + " " + works["abstract"]
vectors = TfidfVectorizer(stop_words="english", sublinear_tf=True).fit_transform(texts)

topics, times = len(works) // 500, []
for topic in range(3):
    in_library = np.zeros(len(works))
    in_library[topic::topics][:50] = 1
    started = time.perf_counter()
    svm = LinearSVC(class_weight="balanced", max_iter=10_000, tol=1e-6, C=0.01)
    np.argsort(-svm.fit(vectors, in_library).decision_function(vectors))
    times.append(time.perf_counter() - started)
print(np.median(times))

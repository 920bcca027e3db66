"""Print the seconds of scikit-learn's TF-IDF on a works table, without reading the table.

For a directory of Web of Science's plain text, the time includes a plain parse of its files.
"""

import bz2
import re
import sys
import time
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer


def parse_texts(path: Path) -> list[str]:
    """Parse every tagged field of each record, and return its title and abstract."""
    data = bz2.decompress(path.read_bytes()) if path.suffix == ".bz2" else path.read_bytes()
    records = re.split(r"(?m)^ER\s*$", data.decode("utf-8-sig"))
    fields = (dict(re.findall(r"(?m)^(\w\w) (.*(?:\n   .*)*)", record)) for record in records)
    return [f"{record.get('TI', '')} {record.get('AB', '')}" for record in fields]


if (source := Path(sys.argv[1])).is_dir():
    started = time.perf_counter()
    texts = [text for path in sorted(source.iterdir()) for text in parse_texts(path)]
else:
    works = pd.read_csv(source, usecols=["title", "abstract"])
    texts = works["title"] + " " + works["abstract"]
    started = time.perf_counter()
TfidfVectorizer(stop_words="english", sublinear_tf=True).fit_transform(texts)
print(time.perf_counter() - started)

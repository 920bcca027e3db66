"""Prints the number of users, and LensKit's seconds for a list. Runs in its own environment."""

import sys
import time

import pandas as pd
from lenskit import recommend, topn_pipeline
from lenskit.data import from_interactions_df
from lenskit.knn import UserKNNScorer

posts = pd.read_csv(sys.argv[1], usecols=["user", "article", "rating"])
users = posts["user"].unique()
data = from_interactions_df(posts.rename(columns={"user": "user_id", "article": "item_id"}))

pipeline = topn_pipeline(UserKNNScorer(max_nbrs=10), n=10)
pipeline.train(data)
recommend(pipeline, users[0])
prepared = time.perf_counter()
lists = [recommend(pipeline, user) for user in users]
print(len(users), (time.perf_counter() - prepared) / len(lists))
assert sum(len(items) == 10 for items in lists) > 0.95 * len(users)

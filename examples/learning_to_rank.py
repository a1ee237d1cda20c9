"""Compares two rankers on a table that has a row for each (query, item) pair.

A query is a word of Python's documentation, and an item is a word that follows it in the training
text. The grade is how often it follows it in the test text, up to 3.
"""

import pandas as pd
from corpus import windows

import keras_stream_metrics as ksm

train, test = (pd.DataFrame(x, columns=["query", "item"]) for x in windows(2))
table = train.value_counts().rename("together").reset_index()
table["popularity"] = table["item"].map(train["item"].value_counts())
table = table.join(test.value_counts().clip(upper=3).rename("grade"), on=["query", "item"])
table["grade"] = table["grade"].fillna(0)

y_true, y_pred, queries = ksm.from_table(
    table["query"], table["grade"], {name: table[name] for name in ("popularity", "together")}
)
# The rows are now the queries, so a group is given for each of `queries`.
groups = ["common" if word < 100 else "rare" for word in queries]
print(ksm.compare(["ndcg@5", "auc"], y_true, y_pred, groups=groups))

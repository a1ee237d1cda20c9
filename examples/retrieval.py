"""Scores two retrievers from their embeddings, and one of them again from a TREC run.

A query is the first half of a paragraph of Python's documentation. Its document is the second.
"""

import numpy as np
from corpus import VOCABULARY, paragraphs

import keras_stream_metrics as ksm

texts = [words for words in paragraphs() if len(words) >= 30]
halves = [np.array_split(words, 2) for words in texts]
counts = np.float32([[np.bincount(x, minlength=VOCABULARY) for x in pair] for pair in halves])
rarity = np.log(len(texts) / (1 + (counts[:, 1] > 0).sum(axis=0, dtype="float32")))
queries, documents = (np.log1p(counts) * rarity).transpose(1, 0, 2)
basis = np.linalg.svd(documents, full_matrices=False).Vh[:64].T

# From embeddings: query i has document i, and every document is ranked.
models = {
    "64 dimensions": ksm.EmbeddingScores(queries @ basis, documents @ basis, similarity="cosine"),
    "all words": ksm.EmbeddingScores(queries, documents, similarity="cosine"),
}
print(ksm.compare(["recall@10", "mrr"], np.arange(len(texts)), models))

# From the dicts that BEIR, ranx and pytrec_eval use. A run holds each query's best 20.
products = queries @ (documents / np.linalg.norm(documents, axis=1, keepdims=True)).T
qrels = {f"q{i}": {f"d{i}": 1} for i in range(len(texts))}
run = {f"q{i}": {f"d{j}": row[j] for j in np.argsort(-row)[:20]} for i, row in enumerate(products)}
y_true, y_pred, _ = ksm.from_trec(qrels, run)
print(ksm.evaluate(["recall@10", "mrr"], y_true, y_pred))

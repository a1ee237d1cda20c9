"""Real text that needs no download: the language reference that ships with Python."""

import re
from collections import Counter
from pydoc_data.topics import topics

import numpy as np

VOCABULARY = 2_500


def paragraphs():
    """Each distinct paragraph as word ids, most common word first. Rare words are left out."""
    texts = dict.fromkeys("\n\n".join(topics.values()).lower().split("\n\n"))
    split = [re.findall(r"[a-z_]+", text) for text in texts]
    counts = Counter(word for words in split for word in words)
    ids = {word: index for index, (word, _) in enumerate(counts.most_common(VOCABULARY))}
    return [[ids[word] for word in words if word in ids] for words in split]


def windows(width):
    """Every run of `width` words, as training and test arrays that share no paragraph."""
    parts = [], []
    for index, words in enumerate(paragraphs()):
        parts[index % 8 == 0].extend(words[i : i + width] for i in range(len(words) - width + 1))
    return [np.random.default_rng(0).permutation(np.int32(part)) for part in parts]

"""Each example runs, on the backend that it is written for, and prints the right thing."""

import ast
import re
import runpy
import sys

import numpy as np
import pytest
import scipy.special

from .support import BACKEND, ROOT, only_on, run_python, slow_on

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)

    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run_example


@pytest.fixture(scope="module")
def bigram_values():
    corpus = runpy.run_path(str(EXAMPLES / "corpus.py"))
    (train, test), size = corpus["windows"](2), corpus["VOCABULARY"]
    bigrams = np.zeros((size, size), "float32")
    np.add.at(bigrams, tuple(train.T), 1)
    scores, own = bigrams[test[:, 0]], bigrams[tuple(test.T)][:, None]
    ahead, tied = (scores > own).sum(1), (scores == own).sum(1)
    harmonic = scipy.special.digamma(ahead + tied + 1) - scipy.special.digamma(ahead + 1)
    wanted = {f"hit_rate_at_{k}": np.clip((k - ahead) / tied, 0, 1).mean() for k in (1, 10)}
    return pytest.approx(wanted | {"mrr": (harmonic / tied).mean()}, abs=6e-4)


@slow_on("tensorflow", "torch")
@pytest.mark.optimized
def test_quickstart(run):
    output = run("quickstart.py")
    assert re.search(r"next_streaming_accuracy: .*soon_precision_at_5: ", output)
    assert [10 < float(share) < 40 for share in re.findall(r"([\d.]+)%", output)] == [True] * 2


def test_custom_loop(run, bigram_values):
    assert ast.literal_eval(run(f"loop_{BACKEND}.py")) == bigram_values


@only_on("torch")
@slow_on("torch")
def test_distributed(bigram_values):
    output = run_python(EXAMPLES / "distributed.py")
    assert ast.literal_eval(re.search(r"\{.*\}", output)[0]) == bigram_values


def table_values(output):
    return [float(x) for x in re.findall(r"([\d.]+) +[\d.]+ to ", output)]


@only_on("torch")
def test_retrieval(run):
    narrow, recall, _, mrr, recall_of_run, mrr_of_run = table_values(run("retrieval.py"))
    assert 0.3 < narrow < recall == pytest.approx(recall_of_run, abs=0.005)
    assert mrr - 0.02 < mrr_of_run < mrr


@only_on("torch")
def test_learning_to_rank(run):
    popularity, together = np.reshape(table_values(run("learning_to_rank.py")), (6, 2)).T
    assert (popularity < together).all()


@only_on("torch")
def test_language_model(run):
    logs, report = run("language_model.py").split("\n", 1)
    logs = ast.literal_eval(logs)
    with_logits = [logs[name] for name in ("hit_rate_at_1", "hit_rate_at_5", "mrr")]
    assert table_values(report) == pytest.approx(with_logits, abs=5e-4)
    assert with_logits[0] > 0.05


@only_on("torch")
def test_recommender(run, tmp_path):
    output = run("recommender.py", tmp_path / "plot.png")
    popularity, towers, _, _, sampled, _ = table_values(output)
    assert popularity + 0.03 < towers < sampled - 0.2
    assert "val_ndcg_at_20" in output
    assert "Epoch 60/60" not in output
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@only_on("tensorflow")
def test_migration(run):
    old, *new = (float(line.split()[-1]) for line in run("migration.py").splitlines())
    assert old > 0.1
    assert new == pytest.approx([old] * 2, abs=1.1e-6)

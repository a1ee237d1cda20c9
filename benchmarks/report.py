"""Results as Markdown tables, with one figure to a cell, and as a chart."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import cases

Results = dict[str, list[dict[str, Any]]]  # By backend.
Key = tuple[str, str, str]  # The group, the case and what is measured.

_BACKENDS = {"jax": "JAX", "tensorflow": "TensorFlow", "torch": "PyTorch"}
_NOTABLE_MEGABYTES = 32
_TOP_K, _READS = f"speed-up over {cases.TOP_K}", f"cost against {cases.READ}"
_LOOP, _FAISS = (f"speed-up over {x}" for x in (cases.CHUNKED_LOOP, cases.FAISS))
# What the short page shows: a group, a part of each case's name, and the figures.
_SUMMARY = {
    "Score matrices": [
        ("headline", "256 x", _TOP_K, _READS, f"speed-up over {cases.KERAS_PRECISION}"),
        ("headline", "15 metrics", f"cost against {cases.PRECISION}"),
        ("classes", "256 x 1,000", _TOP_K),
        ("classes", "2,000,003", _TOP_K, _READS),
        ("drawn afresh", "", _TOP_K),
    ],
    "Embeddings": [
        ("embeddings", name, _LOOP, _FAISS) for name in ("k = 20", "500 x", "x 256", "x 768")
    ],
    "Whole evaluations": [
        ("evaluations", "20,011, evaluate", f"speed-up over {cases.BATCHED_TOP_K}"),
        ("tables", "1M rows", "time", f"speed-up over {cases.PANDAS}"),
        ("tables", "run of 1,000", f"speed-up over {cases.PYTREC_EVAL}"),
    ],
    "First call in a fresh process": [("first call", "", "time")],
}


def figures(result: dict[str, Any]) -> dict[str, str]:
    """Each figure of one case on one backend. A loss is in bold."""
    times = dict(result["milliseconds"])
    ours = times.pop("ours")
    found = {"time": f"{_short(ours)} ms" if ours < 1000 else f"{_short(ours / 1000)} s"}
    for name, theirs in times.items():
        if name in cases.YARDSTICKS:
            found[f"cost against {name}"] = f"{_short(ours / theirs)}x"
        else:
            bold = "**" if theirs < ours else ""
            found[f"speed-up over {name}"] = f"{bold}{_short(theirs / ours)}x{bold}"
    if (result["peak_megabytes"] or 0) >= _NOTABLE_MEGABYTES:
        found["memory"] = f"{result['peak_megabytes']:,.0f} MB"
    return found


def _short(x: float) -> str:
    return f"{x:,.0f}" if x >= 9.95 else f"{x:#.2g}"


def publish(results: Results, seed: int, folder: Path) -> None:
    cells: dict[Key, dict[str, str]] = {}
    for backend, rows in results.items():
        for row in rows:
            for figure, text in figures(row).items():
                cells.setdefault((row["group"], row["name"], figure), {})[backend] = text
    order = {case: place for place, case in enumerate(dict.fromkeys(x[:2] for x in cells))}
    keys = sorted(cells, key=lambda key: order[key[:2]])

    def table(title: str, keys: Iterable[Key]) -> str:
        lines = [f"| Case | Figure | {' | '.join(_BACKENDS[x] for x in results)} |"]
        lines.append("|---|---|" + "--:|" * len(results))
        last = None
        for key in keys:
            own = (cells[key].get(backend, "") for backend in results)
            lines.append(f"| {'' if key[:2] == last else key[1]} | {key[2]} | {' | '.join(own)} |")
            last = key[:2]
        return "\n".join([title, "", *lines, ""])

    def chosen(wanted: list[tuple[str, ...]]) -> list[Key]:
        return [
            key
            for group, part, *shown in wanted
            for key in keys
            if key[0] == group and part in key[1] and key[2] in shown
        ]

    summary = (table(f"### {title}", chosen(wanted)) for title, wanted in _SUMMARY.items())
    (folder / "summary.md").write_text("\n".join(summary))
    everything = (
        table(f"## {group.capitalize()}", (key for key in keys if key[0] == group))
        for group in dict.fromkeys(key[0] for key in keys)
    )
    introduction = (
        "# Every benchmark case\n\n[Performance](../performance.md#method) gives the method. Lost "
        f"cases are in bold, and memory is shown from {_NOTABLE_MEGABYTES} MB. Seed: {seed}.\n"
    )
    (folder / "cases.md").write_text("\n".join([introduction, *everything]))
    _chart(results, folder / "chart.png")


def _chart(results: Results, path: Path) -> None:
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(figsize=(7, 3.8), layout="constrained")
    for backend, rows in results.items():
        swept = [row for row in rows if row["group"] == "classes"]
        speedups = [x["milliseconds"][cases.TOP_K] / x["milliseconds"]["ours"] for x in swept]
        ax.plot([x["classes"] for x in swept], speedups, marker="o", label=_BACKENDS[backend])
    ax.axhline(1, color="grey", linewidth=1, linestyle=":")
    ax.set(xscale="log", xlabel="classes", ylabel="speed-up over the bare top-k", ylim=(0, None))
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)

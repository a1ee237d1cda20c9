"""Results as a Markdown table and a chart."""

from pathlib import Path
from typing import Any

from .cases import CUTOFF_10, EMPTY_STEP, INDEX_TIES, READ, TOP_K

Results = dict[str, list[dict[str, Any]]]  # By backend.

# Against these, our cost is shown; against the rest, our speed-up.
_YARDSTICKS = (READ, CUTOFF_10, EMPTY_STEP, INDEX_TIES, "PrecisionAtK", "no metric")


def cell(result: dict[str, Any]) -> str:
    times = dict(result["milliseconds"])
    ours = times.pop("ours")
    megabytes = result["peak_megabytes"]
    parts = [f"{ours:.3g} ms" if ours < 1000 else f"{ours:,.0f} ms"]
    parts[0] += "" if megabytes is None else f", {megabytes:.0f} MB"
    for name, theirs in times.items():
        if name in _YARDSTICKS:
            parts.append(f"costs {ours / theirs:.2f}x {name}")
        else:
            speedup = (
                f"{theirs / ours:.1f}x {name}"
                if theirs >= ours
                else f"**{theirs / ours:.2f}x {name}**"
            )
            parts.append(speedup)
    if "15 metrics" in result["name"]:
        parts.append(f"first call {result['first_call_seconds']:.1f} s")
    return "<br>".join(parts)


def tables(results: Results) -> str:
    groups: dict[str, dict[str, dict[str, str]]] = {}
    for backend, rows in results.items():
        for row in rows:
            groups.setdefault(row["group"], {}).setdefault(row["name"], {})[backend] = cell(row)
    lines = []
    for group, rows in groups.items():
        lines += [f"### {group.capitalize()}", "", f"| Case | {' | '.join(results)} |"]
        lines.append("|---" * (len(results) + 1) + "|")
        for name, cells in rows.items():
            lines.append(
                f"| {name} | {' | '.join(cells.get(backend, '') for backend in results)} |"
            )
        lines.append("")
    return "\n".join(lines)


def chart(results: Results, path: Path) -> None:
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(figsize=(7, 3.8), layout="constrained")
    for backend, rows in results.items():
        swept = [row for row in rows if row["group"] == "classes"]
        speedups = [row["milliseconds"][TOP_K] / row["milliseconds"]["ours"] for row in swept]
        ax.plot([row["classes"] for row in swept], speedups, marker="o", label=backend)
    ax.axhline(1, color="grey", linewidth=1, linestyle=":")
    ax.set(xscale="log", xlabel="classes", ylabel="speed-up over the bare top-k", ylim=(0, None))
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)

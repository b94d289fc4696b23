"""The README's chart: a bar for each peer, which points left where that peer wins."""

from pathlib import Path
from statistics import median

from speed.rows import number

COLOURS = {"SB3": "#0072B2", "SBX": "#009E73", "Rejax": "#D55E00", "plain PyTorch": "#777777"}
GAP = 0.6  # between groups, in bars


def draw(speedups: dict[str, dict[str, list[float]]], path: Path) -> None:
    # Imported late, as a process's peak memory starts from its parent's.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    y, ticks = 0.0, {}
    for work, peers in speedups.items():
        bars = {peer: median(values) for peer, values in peers.items() if any(values)}
        if bars:
            ticks[work] = y + (len(bars) - 1) / 2
        for peer, ratio in bars.items():
            axes.barh(y, ratio - 1, 0.85, left=1, color=COLOURS[peer])
            text = f"{number(ratio)}x {peer}" + (", which wins" if ratio < 1 else "")
            axes.text(max(ratio, 1) * 1.04, y, text, va="center", fontsize=8)
            y += 1
        y += GAP
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="rlrun's speed, as a multiple of the peer's", ylim=(y - GAP, -1))
    axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5x", "1x", "2x", "5x", "10x", "20x", "50x"])
    axes.set_xlim(right=2 * axes.get_xlim()[1])
    axes.minorticks_off()
    axes.set_yticks(list(ticks.values()), list(ticks), fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    figure.set_size_inches(8, 1 + 0.17 * y)
    with rc_context({"svg.hashsalt": "rlrun"}):  # the same figures give the same file
        figure.savefig(path, metadata={"Date": None})

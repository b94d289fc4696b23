"""The charts of TensorBoard's Custom Scalars tab. It merges the layouts of all runs by title."""

import re

from tensorboard.plugins.custom_scalar.layout_pb2 import Layout

# A sweep's training return over the seeds of one configuration, and the ends of its band.
# By their names they come first in the tab on which TensorBoard opens.
BAND_TAGS = ("across_seeds/return", "across_seeds/return_low", "across_seeds/return_high")

CHARTS = {
    "Returns": {
        "Training return": ["return/train"],
        "Evaluation return": ["return/eval"],
        "Episode length": ["episode/length"],
    },
    "TD deltas": {
        "Mean TD delta": ["td_delta/mean"],
        "Size of the TD deltas": ["td_delta/abs"],
        "Explained variance": ["critic/explained_variance"],
    },
    "Gradient norms": {
        "Actor against critic": ["grad_norm/actor", "grad_norm/critic"],
        "Actor": ["grad_norm/actor"],
        "Critic": ["grad_norm/critic"],
    },
}


def run_layout() -> Layout:
    layout = Layout()
    for title, charts in CHARTS.items():
        category = layout.category.add(title=title)
        for name, tags in charts.items():
            category.chart.add(title=name).multiline.tag.extend(f"^{re.escape(t)}$" for t in tags)
    return layout


def sweep_layout() -> Layout:
    layout = Layout()
    chart = layout.category.add(title="Across seeds").chart.add(title="Mean training return")
    mean, low, high = BAND_TAGS
    chart.margin.series.add(value=mean, lower=low, upper=high)
    return layout

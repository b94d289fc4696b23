"""Puts a report together: for each env, its ranking, figures, diagnoses, settings and runs."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count

from matplotlib.figure import Figure

from rlrun.analysis import figures, figures_swept, ranking, verdict
from rlrun.analysis.canvas import COLUMN_INCHES, colour, styled, to_svg
from rlrun.analysis.cells import INTERVAL, as_number, cells
from rlrun.analysis.diagnosis.advice import compatible
from rlrun.analysis.pages import render
from rlrun.analysis.ranking import Outcome, Row
from rlrun.records.summary import Diagnosis
from rlrun.wording import counted, number, short_keys

PLOTTED_KEYS, MAPPED_KEYS = 6, 3

BANDS = "Lines are means over seeds. Bands are one standard deviation, cut at the extreme seeds."
RANKING = "Dots are seeds, and the black mark is their IQM."
AGAINST = "IQM, with seeds as dots. A cross: too many seeds failed."
BARS = f" A bar is the IQM's {INTERVAL}."
RANGES = " A thin line is the range of too few seeds for an interval."
HEAT = "IQM of the final return. Where other values vary too, each cell shows its best."
UNCONFIRMED = (
    "The leader is one of a search's trials, and these are not fresh seeds: as the best of many,"
    " its figure is likely too high."
)


@dataclass(frozen=True)
class Configuration:
    settings: Mapping[str, str]  # all of them but the seed
    outcomes: Sequence[Outcome]
    is_trial: bool  # it holds runs by which a search chose among its trials
    swept: Collection[str]  # the keys that its sweeps varied


@dataclass(frozen=True)
class Picture:
    part: str  # of the page
    file: str
    caption: str
    svg: str
    narrow: bool

    @property
    def inline(self) -> str:
        """Matplotlib has escaped all text."""
        return self.svg[self.svg.index("<svg") :]


@dataclass(frozen=True)
class Report:
    page: str
    figures: dict[str, str]  # SVG, by file name
    contents: str  # in a line


def build(
    configurations: Sequence[Configuration], notes: Sequence[str], sources: Sequence[str], by: str
) -> Report:
    """`notes` are for the reader, and `by` is named in each file as what made it."""
    outcomes = [outcome for each in configurations for outcome in each.outcomes]
    by_folder = {each.outcomes[0].folder: each for each in configurations}
    envs = ranking.by_env(ranking.rank(outcomes))
    envs = dict(sorted(envs.items(), key=lambda item: -sum(len(r.outcomes) for r in item[1])))
    taken: set[str] = set()
    sections, files = [], {}
    with styled():
        for env, rows in envs.items():
            keys = list(dict.fromkeys(key for row in rows for key in row.labels))
            short, stem = short_keys(keys), _unique(env, taken)
            names = {row.rank: _name(row, short) for row in rows}
            ranked = [by_folder[row.outcomes[0].folder] for row in rows]
            remarks, pictures = list(verdict.remarks(rows, ranked[0].swept)), []
            if ranked[0].is_trial and len(rows) > 1 and rows[0].iqm is not None:
                remarks.insert(0, UNCONFIRMED)
            for part, name, caption, figure in _figures(rows, names, short):
                if figure:
                    file = f"{_unique(f'{stem}-{name}', taken)}.svg"
                    files[file] = svg = to_svg(figure, file, by)
                    narrow = figure.get_figwidth() <= COLUMN_INCHES
                    pictures.append(Picture(part, file, caption, svg, narrow))
            sections.append(
                {"env": env, "id": stem, "rows": rows, "short": short, "names": names}
                | {"pictures": pictures, "cells": cells(rows)}
                | {"remarks": remarks, "troubles": list(_troubles(rows, ranked))}
                | _compared([each.settings for each in ranked])
            )
    contents = (
        f"{counted(len(outcomes), 'run')} of {counted(len(configurations), 'configuration')}"
        f" on {counted(len(envs), 'env')}"
    )
    values = {"sections": sections, "notes": notes, "sources": sources, "contents": contents}
    helpers = {"colour": colour, "number": number, "counted": counted}
    html = render("rlrun.analysis", "report.html", values | helpers | {"generator": by})
    return Report(html, files, contents)


def _name(row: Row, short: Mapping[str, str]) -> str:
    parts = [text if k == "algo" else f"{short[k]}={text}" for k, text in row.labels.items()]
    return ", ".join(parts) or "default"


def _unique(text: str, taken: set[str]) -> str:
    """A safe name for a file, also where case does not count."""
    stem = re.sub(r"[^a-z0-9.]+", "-", text.lower())[:80].strip("-.") or "env"
    name = next(n for i in count(1) if (n := stem if i == 1 else f"{stem}-{i}") not in taken)
    taken.add(name)
    return name


def _figures(
    rows: Sequence[Row], names: Mapping[int, str], short: Mapping[str, str]
) -> Iterator[tuple[str, str, str, Figure | None]]:
    """The part of the page, a name, a caption, and the figure if there is anything to draw."""
    yield "Learning curves", "returns", BANDS, figures.curves(rows, names, figures.LEARNING)
    bars = BARS * any(row.interval for row in rows)
    if sum(row.seeds for row in rows) > 1:
        ranges = RANGES * any(row.range and not row.interval for row in rows)
        cut = f" The first {figures.RANKED_ROWS} are shown." * (len(rows) > figures.RANKED_ROWS)
        yield (
            "Final returns",
            "ranking",
            RANKING + bars + ranges + cut,
            figures.ranking(rows, names),
        )
    scored = [row for row in rows if row.iqm is not None]
    sizes = {key: len(figures_swept.tried(rows, key)) for key in short}
    keys = [key for key in short if sizes[key] > 1 and figures_swept.tried(scored, key)]
    for key in keys[:PLOTTED_KEYS]:
        figure = figures_swept.against(rows, key, short)
        yield "Swept values", f"by-{short[key]}", AGAINST + bars, figure
    for pair in combinations(keys[:MAPPED_KEYS], 2):
        down, across = sorted(pair, key=sizes.__getitem__)
        name = f"by-{short[across]}-and-{short[down]}"
        yield "Swept values", name, HEAT, figures_swept.heat_map(rows, across, down)
    yield "TD deltas", "td-deltas", BANDS, figures.curves(rows, names, figures.DELTAS)
    yield "Gradient norms", "gradient-norms", BANDS, figures.curves(rows, names, figures.NORMS)


def _troubles(
    rows: Sequence[Row], configurations: Sequence[Configuration]
) -> Iterator[tuple[Row, list[tuple[int, Diagnosis]]]]:
    """For each configuration and each thing that went wrong in it, the seeds that show it. Where
    its seeds' advice pulls a setting both ways, only the more common is given. Advice that
    leads to a row of lower rank has been tried already."""
    ranks = {_point(row.labels): row.rank for row in rows if row.seeds}
    for row, configuration in zip(rows, configurations, strict=True):
        summaries = [outcome.summary for outcome in row.outcomes]
        counts = Counter(found.override for each in summaries for found in each.diagnoses)
        values = {key: as_number(text) for key, text in configuration.settings.items()}
        untried = [
            override
            for override, _ in counts.most_common()
            if ranks.get(_point(row.labels, override), 0) <= row.rank
        ]
        kept = compatible(untried, values)
        by_name = defaultdict(list)
        for summary in summaries:
            errors = [Diagnosis(summary.status, summary.error, "")] if summary.error else []
            for found in errors + summary.diagnoses:
                shown = found if found.override in kept else replace(found, override="")
                by_name[found.name].append((summary.seed, shown))
        for seeds in by_name.values():
            yield row, sorted(seeds, key=lambda each: not each[1].override)


def _point(labels: Mapping[str, str], override: str = "") -> frozenset[tuple[str, float | str]]:
    """Where in the grid the override leads. Numbers are equal however they are written."""
    texts = {**labels, **dict(word.partition("=")[::2] for word in override.split())}
    return frozenset((key, as_number(text) or text) for key, text in texts.items())


def _compared(settings: Sequence[Mapping[str, str]]) -> dict[str, object]:
    keys = dict.fromkeys(key for each in settings for key in each)
    columns = {key: [each.get(key, "-") for each in settings] for key in keys}
    return {
        "shared": {key: texts[0] for key, texts in columns.items() if len(set(texts)) == 1},
        "differing": {key: texts for key, texts in columns.items() if len(set(texts)) > 1},
    }

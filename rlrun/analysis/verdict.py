"""What a ranking does and does not show, in words."""

from collections.abc import Collection, Iterator, Sequence

from rlrun.analysis.cells import as_number
from rlrun.analysis.diagnosis.advice import directions
from rlrun.analysis.ranking import Row
from rlrun.analysis.statistics import INTERVAL_SEEDS, LEVEL, TEST_SEEDS, leads

NAMED_RIVALS = 8
# Settings that cannot go above 1.
FRACTIONS = ("algo.gamma", "algo.gae_lambda", "algo.tau", "algo.exploration_fraction")
# Settings that say how a run is watched or carried out, and not how it learns.
INCIDENTAL = ("eval.", "log.", "checkpoint.", "solved.", "workers")


def rivals(rows: Sequence[Row]) -> list[Row]:
    """Those of one env's ranked rows that the leader cannot be told from."""
    leader, *others = rows
    behind = leads(leader.scores, [row.scores for row in others])
    return [row for row, is_behind in zip(others, behind, strict=True) if not is_behind]


def remarks(rows: Sequence[Row], swept: Collection[str]) -> Iterator[str]:
    """Sentences about one env's ranked rows, and about the keys that its leader's sweep varied."""
    leader, waiting = rows[0], sum(row.waiting for row in rows)
    if leader.scored_on == "training":
        yield "Not every run was evaluated, so all are ranked by their last training episodes."
    if waiting:
        yield f"Unfinished runs are not counted: {waiting:,} of them."
    if unscored := sum(len(row.outcomes) - row.seeds for row in rows) - waiting:
        yield f"Runs in which no episode ended are not counted: {unscored:,} of them."
    if leader.iqm is None:
        if any(row.failed for row in rows) and not waiting:
            yield "There is no winner: too many seeds failed."
        return
    close = rivals(rows)
    if len(rows) > 1:
        yield from _comparison(leader, close)
    # Where seeds are too few even for a verdict, one request for more is enough.
    if len(leader.outcomes) < INTERVAL_SEEDS and (len(rows) == 1 or leader.seeds >= TEST_SEEDS):
        yield f"A {LEVEL:.0%} interval takes {_seeds(INTERVAL_SEEDS)}."
    for key in leader.labels:
        if key in swept and (remark := _edge(rows, key, {row.rank for row in close})):
            yield remark


def _comparison(leader: Row, close: Sequence[Row]) -> Iterator[str]:
    if not close:
        yield "The leader is ahead of all the others: its lead over each is more than chance."
    elif leader.seeds < TEST_SEEDS:
        yield (
            f"Too few seeds to tell the leader from the others: it has {leader.seeds}."
            f" {_remedy([leader, *close])}"
        )
    else:
        if tested := [row for row in close if row.seeds >= TEST_SEEDS]:
            yield f"The leader cannot be told from {_ranks(tested)}: its lead may be chance."
        if few := [row for row in close if row.seeds < TEST_SEEDS]:
            yield f"Too few seeds to tell the leader from {_ranks(few)}. {_remedy(few)}"


def _remedy(rows: Sequence[Row]) -> str:
    if all(len(row.outcomes) >= TEST_SEEDS for row in rows):
        return f"That takes {TEST_SEEDS} seeds with a final return."
    return f"That takes {_seeds(TEST_SEEDS)}."


def _seeds(count: int) -> str:
    return f"{count} seeds, as with 'seed=range({count})'"


def _ranks(rows: Sequence[Row]) -> str:
    names = [str(row.rank) for row in rows[:NAMED_RIVALS]]
    if len(rows) > NAMED_RIVALS:
        names.append(f"{len(rows) - NAMED_RIVALS:,} more")
    *most, last = names
    return f"ranks {', '.join(most)} and {last}" if most else f"rank {last}"


def _edge(rows: Sequence[Row], key: str, close: Collection[int]) -> str | None:
    """If the key's best value is the lowest or highest tried, and nothing speaks against going on.

    Only rows that differ from the leader in this key alone show what it does.
    """
    leader, text = rows[0], rows[0].labels[key]
    line = {
        value: row
        for row in rows
        if {**row.labels, key: text} == leader.labels
        and (value := as_number(row.labels.get(key))) is not None
    }
    best = as_number(text)
    if best is None or len(line) < 2 or key.startswith(INCIDENTAL):
        return None
    if best == min(line) and text not in ("0", "0.0", "1"):  # no weight or count is lower
        sign, side, further, opposite = -1, "lowest", "lower", line[max(line)]
    elif best == max(line) and not (key in FRACTIONS and best == 1):
        sign, side, further, opposite = 1, "highest", "higher", line[min(line)]
    else:
        return None
    is_tied = rows[1].iqm == leader.iqm  # as at a ceiling, where no value can do better
    is_open = any(row.waiting or not row.seeds for row in line.values())
    if is_tied or is_open or any(_points_back(row, key, sign) for row in rows):
        return None
    remark = f"The best {key}, {text}, is at the edge of the grid: the {side} tried."
    return remark if opposite.rank in close else f"{remark} Try {further} values."


def _points_back(row: Row, key: str, sign: int) -> bool:
    """Whether one of the row's diagnoses moves the key away from the edge that `sign` points to."""
    value = as_number(row.labels.get(key))
    for found in (found for outcome in row.outcomes for found in outcome.summary.diagnoses):
        if directions(found.override, {key: value}).get(key) == -sign:
            return True
        if key == "optimizer.critic_lr_scale" and "optimizer.critic_lr=" in found.override:
            return True  # the same rate under another name
    return False

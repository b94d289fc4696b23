"""Dropping the records that follow a checkpoint."""

import pytest
from support import scalars

from rlrun.records import events
from rlrun.records.curves import stream_events
from rlrun.records.events import EventWriter, open_events
from rlrun.records.files import starts_as_marked
from rlrun.records.writer import EVENTS_FILE


def write(folder, mark, *steps):
    file = open_events(folder / EVENTS_FILE, mark)
    with file.stream:
        for step in steps:
            EventWriter(file).point(step, {"x": step})
        return file.mark()


def steps_in(folder):
    own = [event.step for event in stream_events(folder, ["x"])]
    assert [step for step, _ in scalars(folder).get("x", [])] == own
    return own


def test_a_resume_that_drops_nothing_keeps_the_file(tmp_path):
    write(tmp_path, write(tmp_path, (0, 0), 1), 2)
    assert ([file.name for file in tmp_path.iterdir()], steps_in(tmp_path)) == (
        [EVENTS_FILE],
        [1, 2],
    )


def test_one_checkpoint_serves_many_resumes(tmp_path):
    mark = write(tmp_path, (0, 0), 1, 2)
    for step in range(3, 15):
        write(tmp_path, mark, step)
        assert starts_as_marked(tmp_path / EVENTS_FILE, mark)
        assert steps_in(tmp_path) == [1, 2, step]
    write(tmp_path, (0, 0), 7)
    assert steps_in(tmp_path) == [7]
    assert not starts_as_marked(tmp_path / EVENTS_FILE, mark)


@pytest.mark.parametrize("moment", ["next_generation", "_empty"])
def test_a_kill_while_the_records_move_loses_none(moment, tmp_path, monkeypatch):
    write(tmp_path, mark := write(tmp_path, (0, 0), 1), 2)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(events, moment, None)
        write(tmp_path, mark)
    assert starts_as_marked(tmp_path / EVENTS_FILE, mark)
    write(tmp_path, mark, 3)
    assert steps_in(tmp_path) == [1, 3]

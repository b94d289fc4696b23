"""A run's lock on a file system without flock."""

import errno
import os
import signal
import socket
import time
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

from rlrun.errors import Refusal
from rlrun.records import lock
from rlrun.records.lock import locked
from rlrun.system import filelocks
from rlrun.system.processes import CONTEXT

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(request.param, "no locks")))
    monkeypatch.setattr(filelocks, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(lock, "PATIENCE_SECONDS", 0.05)


@contextmanager
def holder(folder, machine):
    def hold():
        socket.gethostname = lambda: machine
        with locked(folder):
            ready.set()
            time.sleep(600)

    ready = CONTEXT.Event()
    (process := CONTEXT.Process(target=hold)).start()
    try:
        assert ready.wait(60)
        yield process
    finally:
        process.kill()
        process.join()


@pytest.mark.parametrize("machine", [socket.gethostname(), "elsewhere"], ids=["here", "elsewhere"])
def test_a_live_command_is_kept_apart(machine, tmp_path):
    with holder(tmp_path, machine), pytest.raises(Refusal, match="Another"), locked(tmp_path):
        pass


@pytest.mark.parametrize("machine", [socket.gethostname(), "elsewhere"], ids=["here", "elsewhere"])
def test_a_killed_command_is_not_waited_for(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(filelocks, "LEASE_SECONDS", 0.3)
    with holder(tmp_path, machine):
        pass
    assert machine in (tmp_path / ".lock.lease").read_text()
    with locked(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_a_suspended_command_keeps_its_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(filelocks, "LEASE_SECONDS", 1.0)
    with holder(tmp_path, socket.gethostname()) as process:
        os.kill(process.pid, signal.SIGSTOP)
        with pytest.raises(Refusal, match="Another"), locked(tmp_path):
            pass

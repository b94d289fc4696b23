"""What every child process can be relied on for, however it was started."""

import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from child_work import run_code

from rlrun.system import children
from rlrun.system.children import Child, ChildDied, FreshChild, close_all

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks and sends signals")
both = pytest.mark.parametrize("kind", [Child, FreshChild])
ECHO = "pipe.send('ready')\nfor message in iter(pipe.recv, None): pipe.send(message)"
# Starts a process of its own, and then hangs without letting any other thread run.
HANG = """
import ctypes, os, subprocess
pipe.send([os.getpid(), subprocess.Popen(["sleep", "600"]).pid])
ctypes.PyDLL(None).sleep(600)
"""


def wait_until_gone(pids):
    deadline = time.monotonic() + 60
    for pid in pids:
        try:
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.01)
        except psutil.NoSuchProcess:
            pass


@both
def test_a_child_leaves_signals_to_its_parent_and_closes_when_asked(kind):
    child = kind(partial(run_code, ECHO))
    assert child.receive() == "ready"
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        os.kill(child.process.pid, number)
    child.send([1, 2])
    assert child.receive() == [1, 2]
    close_all([child])
    assert child.process.exitcode == 0


@both
@pytest.mark.parametrize(
    ("ending", "words"),
    [("os._exit(3)", "exited with status 3"), ("os.kill(os.getpid(), 9)", "killed by signal 9")],
)
def test_a_death_comes_after_the_last_message_and_has_its_cause(kind, ending, words):
    child = kind(partial(run_code, f"import os; pipe.send('last'); {ending}"))
    assert child.receive() == "last"
    for _ in range(2):
        with pytest.raises(ChildDied, match=words):
            child.receive()
        child.send("to nobody")


def test_a_death_is_seen_though_a_grandchild_holds_the_pipe():
    code = "import os, time\nif pid := os.fork(): pipe.send(pid); os._exit(3)\ntime.sleep(600)"
    child = Child(partial(run_code, code))
    grandchild = child.receive()
    wait_until_gone([child.process.pid])
    with pytest.raises(ChildDied, match="status 3"):
        while not child.has_message(0.01):  # its last thread may take a moment longer
            pass
    wait_until_gone([grandchild])


@both
def test_one_that_does_not_close_is_killed_with_all_that_it_started(kind, monkeypatch):
    monkeypatch.setattr(children, "CLOSE_SECONDS", 0.01)
    child = kind(partial(run_code, HANG))
    pids = child.receive()
    close_all([child])
    wait_until_gone(pids)


def test_hung_children_do_not_outlive_a_parent_that_is_killed():
    def start_two(pipe):
        two = [Child(partial(run_code, HANG)) for _ in range(2)]
        pipe.send([pid for child in two for pid in child.receive()])
        pipe.recv()

    parent = Child(start_two)
    pids = parent.receive()
    parent.process.kill()
    wait_until_gone(pids)
    parent.end()


def test_a_fresh_child_does_not_run_the_script_again_and_cleans_up_after_it(tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "script.py").write_text(
        "import os, shutil\n"
        "from functools import partial\n"
        "from child_work import run_code\n"
        "from rlrun.system.children import FreshChild\n"
        "open('runs', 'a').write('.')\n"
        "code = 'import os, time; pipe.send(os.getpid()); time.sleep(600)'\n"
        "child = FreshChild(partial(run_code, code), clean_up=partial(shutil.rmtree, 'scratch'))\n"
        "print(child.receive(), flush=True)\n"
        "os._exit(0)\n"
    )
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pid = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=variables)
    wait_until_gone([int(pid)])
    assert (tmp_path / "runs").read_text() == "."
    assert not (tmp_path / "scratch").exists()

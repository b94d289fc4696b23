"""Where torch forbids a forked child to train, workers start afresh."""

import threading
from pathlib import Path

import pytest
from support import Silent, chunk_of, plan, quick, started

from rlrun.launch.workers import Stop, train_in_workers
from rlrun.system import limits
from rlrun.system.processes import CONTEXT, training_context


class Listener(Silent):
    def finished(self, folder, summary):
        pass


@pytest.fixture
def gpu_thread():
    """A thread with the name that torch gives the one for a GPU's backward passes."""
    if not Path("/proc/self/task").is_dir():
        pytest.skip("only Linux forks")
    over = threading.Event()
    (thread := threading.Thread(target=over.wait)).start()
    Path(f"/proc/self/task/{thread.native_id}/comm").write_text("pt_autograd_0")
    yield
    over.set()
    thread.join()


@pytest.mark.parametrize(
    ("thread", "file", "forks"),
    [
        ("python", "/dev/nvidiactl", True),  # after counting the GPUs
        ("cuda00001400006", "/dev/null", False),
        ("python", "/dev/nvidia-uvm", False),
    ],
)
def test_a_process_that_only_started_the_driver_is_not_forked(
    thread, file, forks, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "PROC", tmp_path)
    for folder in ("task/1", "fd"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "task/1/comm").write_text(thread)
    (tmp_path / "fd/3").symlink_to(file)
    expected = CONTEXT.get_start_method() if forks else "spawn"
    assert training_context().get_start_method() == expected


def test_a_spawned_worker_trains_a3c(gpu_thread, tmp_path):
    assert training_context().get_start_method() == "spawn"
    chunk = chunk_of([plan(*quick("a3c"))], [tmp_path])
    summary = train_in_workers([chunk], 1, Listener(), Stop())[tmp_path]
    assert (summary.status, summary.error) == ("finished", None)


def test_a3cs_spawned_workers_step_the_shared_weights(gpu_thread):
    with started(plan(*quick("a3c"))) as routine:
        weights = routine.learner.trainer.critic_optimizer.weights
        own = routine.learner.trainer.critic.network.weights.detach().clone()
        routine.receive(routine.children[0])
        assert not weights.equal(own)

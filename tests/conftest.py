import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from forkserver import TIMEOUT_SECONDS, ForkServer

TESTS = Path(__file__).parent

# As the command does, before torch is imported: idle threads would spin on the other tests' cores.
os.environ.setdefault("GOMP_SPINCOUNT", "1500")

# In the background or under nohup these are ignored, which the tests' commands would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption(
        "--require-compiler",
        action="store_true",
        help="fail if the tests of the compiled engine are skipped",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make many objects and no garbage, so the collector need never look at them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """The one long build goes first, so that no process is left waiting for it at the end."""
    items.sort(key=lambda item: "built_together" not in item.fixturenames)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("require_compiler"):
        *_, reason = report.longrepr if isinstance(report.longrepr, tuple) else [""]
        if "compiler" in reason or (item.path.parent == TESTS / "engine" and "GPU" not in reason):
            report.outcome, report.longrepr = "failed", f"{reason} (--require-compiler)"
    return report


@pytest.fixture(scope="session", autouse=True)
def graph_cache(tmp_path_factory, worker_id):
    """Tests compile into a cache of their own, which their parallel processes share."""
    root = tmp_path_factory.getbasetemp()
    folder = (root if worker_id == "master" else root.parent) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLRUN_CACHE_DIR", str(folder))
        yield


@pytest.fixture(scope="session")
def fork_server():
    with ForkServer() as server:
        yield server


@pytest.fixture
def rlrun(tmp_path, request):
    """Runs the real command. With `env`, even an empty one, it gets a new interpreter, as it must
    if a test is about imports or about variables that libraries read when they are imported."""

    def run(*args, cwd=tmp_path, env=None):
        arguments = list(map(str, args))
        variables = os.environ | {"PYTHONPATH": str(TESTS)} | (env or {})
        if env is None and sys.platform == "linux":
            return request.getfixturevalue("fork_server").run(arguments, cwd, variables)
        return subprocess.run(
            [sys.executable, "-m", "rlrun", *arguments],
            cwd=cwd,
            env=variables,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )

    return run


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*quiet, "--disable-quic"])


@pytest.fixture
def page(browser):
    """An offline tab. The test fails if a script raises or the page asks for anything remote."""
    tab, problems = browser.new_page(offline=True), []
    tab.on("pageerror", problems.append)
    tab.on("request", lambda sent: sent.url.startswith("http") and problems.append(sent.url))
    yield tab
    tab.close()
    assert problems == []

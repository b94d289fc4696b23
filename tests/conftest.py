import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

TESTS = Path(__file__).parent


@pytest.fixture(scope="session", autouse=True)
def graph_cache(tmp_path_factory, worker_id):
    """Tests compile into a cache of their own, which their parallel processes share."""
    root = tmp_path_factory.getbasetemp()
    folder = (root if worker_id == "master" else root.parent) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLRUN_CACHE_DIR", str(folder))
        yield


@pytest.fixture
def rlrun(tmp_path):
    """Runs the real command."""

    def run(*args, cwd=tmp_path, env=None):
        return subprocess.run(
            [sys.executable, "-m", "rlrun", *map(str, args)],
            cwd=cwd,
            env=os.environ | {"PYTHONPATH": str(TESTS)} | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )

    return run


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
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

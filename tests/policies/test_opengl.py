import sys
from types import SimpleNamespace

import pytest

from rlrun.policies import frames


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize(
    ("display", "libraries", "backend"),
    [
        (True, ["EGL"], None),
        (False, ["OSMesa", "EGL"], "egl"),
        (False, ["OSMesa"], "osmesa"),
        (False, [], None),
    ],
)
def test_a_backend_is_named_only_without_a_display(display, libraries, backend, monkeypatch):
    monkeypatch.setitem(sys.modules, "glfw", SimpleNamespace(init=lambda: display))
    monkeypatch.setattr(frames, "find_library", lambda name: name in libraries)
    assert frames.headless_opengl() == backend

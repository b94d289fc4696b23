from unittest.mock import patch

import pytest

from rlrun.training import copies

FOUND = {}


@pytest.fixture(scope="module", autouse=True)
def probes_tried_once():
    """Trying a user's env forks this large process, and a probe with the same settings always
    gives the same findings. tests/envs and tests/training test the trial itself."""
    try_env = copies.try_env

    def remembering(settings, several):
        if not settings.id.startswith("probe_envs:"):
            return try_env(settings, several)
        if (key := (repr(settings), several)) not in FOUND:
            FOUND[key] = try_env(settings, several)
        return FOUND[key]

    with patch.object(copies, "try_env", remembering):
        yield

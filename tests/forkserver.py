"""Runs `python -m rlrun` in forks of a process that has imported torch, which saves a second each.

The server imports nothing of rlrun, so every command still starts from rlrun's first line, in a
process of its own.
"""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

PRELOADED = ("torch", "numba", "gymnasium")
TIMEOUT_SECONDS = 600


class ForkServer(subprocess.Popen):
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__([sys.executable, __file__], **pipes, encoding="utf-8")

    def run(self, arguments, cwd, env):
        """As `subprocess.run`. Python has by now read its own variables, and torch has too."""
        with tempfile.TemporaryDirectory() as folder:
            outputs = [Path(folder, name) for name in ("stdout", "stderr")]
            request = json.dumps([arguments, cwd, env, outputs], default=str)
            print(request, file=self.stdin, flush=True)
            status = int(self.stdout.readline())
            texts = [file.read_text(encoding="utf-8") for file in outputs]
        return subprocess.CompletedProcess(["rlrun", *arguments], status, *texts)


def run_command(arguments, cwd, env, outputs):
    for descriptor, file in enumerate([os.devnull, *outputs]):
        opened = os.open(file, os.O_RDWR | os.O_CREAT)
        os.dup2(opened, descriptor)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, str(Path.cwd()))
    sys.argv[1:] = arguments
    import_module("numpy.random").seed()  # or unseeded draws would agree between commands
    signal.alarm(TIMEOUT_SECONDS)
    gc.enable()
    runpy.run_module("rlrun", run_name="__main__", alter_sys=True)
    sys.exit()


def serve():
    gc.disable()
    for name in PRELOADED:
        import_module(name)
    gc.freeze()
    for request in sys.stdin:
        if not (child := os.fork()):
            run_command(*json.loads(request))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()

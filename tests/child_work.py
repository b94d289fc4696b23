"""Work for a fresh child, which starts quickly because this module imports nothing."""


def run_code(code, pipe, *_):
    exec(code, {"pipe": pipe})

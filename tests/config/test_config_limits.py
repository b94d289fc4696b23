"""Input that would hang or be misread is refused, with its cause."""

import pytest
from cli_support import refusal, resolve, write_files

from rlrun.config import schema, stored
from rlrun.config.composer import Composer
from rlrun.config.overrides import expand, parse
from rlrun.settings import Count


def tower(first, repeat):
    """Twelve keys, each of which holds the one before it nine times."""
    lines = [f"k0: &k0 {first}", *(f"k{n}: &k{n} {repeat(f'k{n - 1}')}" for n in range(1, 12))]
    return "env:\n  kwargs:\n" + "".join(f"    {line}\n" for line in lines)


def nine(text, separator=", "):
    return separator.join([text] * 9)


OVERSIZED = {
    "aliases": (tower("[0]", lambda k: f"[{nine(f'*{k}')}]"), "keys and values"),
    "merges": (tower("{a: 0}", lambda k: f"{{<<: [{nine(f'*{k}')}]}}"), "keys and values"),
    "long aliases": (tower("x" * 50_000, lambda k: f"[{nine(f'*{k}')}]"), "characters"),
    "recursive alias": ("env: &e {kwargs: *e}\n", "*e is inside itself"),
    "brackets": ("seed: " + "[" * 5000 + "]" * 5000, "nested deeper"),
    "nested aliases": (tower("0", lambda k: f"[[[[[*{k}]]]]]"), "nested deeper"),
    "bytes": ("#" * 11 * 2**20, "MiB"),
    "nested interpolation": ("seed: " + "${" * 99 + "a" + "}" * 99, "nested deeper"),
}
ENDLESS = {
    "text": (tower("x", lambda k: nine(f"${{.{k}}}", "")), "expand past"),
    "lists": (tower("[0]", lambda k: f"[{nine(repr(f'${{..{k}}}'))}]"), "expand past"),
    "loop": ("seed: ${total_steps}\ntotal_steps: ${seed}\n", "loop"),
    "own parent": ("env: {kwargs: {a: '${env}'}}\n", "loop"),
    "through lists": ("env: {kwargs: {a: ['${..b}'], b: ['${..a}']}}\n", "loop"),
    "in hydra": ("hydra: {job: {env_set: {A: '${hydra:job.env_set.A}'}}}\n", "loop"),
    "own default": ("defaults: [big]\n", "experiment/big.yaml would be included again"),
    "by a detour": ("defaults: [other]\n", "experiment/big.yaml, experiment/other.yaml"),
    "many defaults": ("defaults: [" + "end, " * 300 + "]\n", "limit of 200 entries"),
}


@pytest.mark.parametrize("case", OVERSIZED | ENDLESS)
def test_an_experiment_past_a_limit(tmp_path, case):
    text, cause = (OVERSIZED | ENDLESS)[case]
    others = {"experiment/other": "defaults: [big]\n", "experiment/end": "seed: 1\n"}
    write_files(tmp_path, {"experiment/big": text} | others)
    assert cause in refusal(resolve, "experiment=big", tmp_path)


@pytest.mark.parametrize("case", OVERSIZED)
def test_a_stored_config_past_a_limit(tmp_path, case):
    text, cause = OVERSIZED[case]
    write_files(tmp_path, {"config": text})
    assert cause in refusal(stored.read_config, tmp_path / "config.yaml")


def test_a_packages_file_past_a_limit(tmp_path, monkeypatch):
    write_files(tmp_path / "packaged", {"experiment/big": OVERSIZED["aliases"][0]})
    (tmp_path / "packaged/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert "keys and values" in refusal(resolve, "hydra.searchpath=[pkg://packaged] experiment=big")


@pytest.mark.parametrize(
    "line",
    ["seed=" + "[" * 999 + "]" * 999, "env.kwargs" + ".a" * 999 + "=1", "seed=" + "int(" * 999],
    ids=["brackets", "dots", "calls"],
)
def test_an_override_past_the_limit(line):
    assert "nested deeper than the limit of 32" in refusal(parse, line)


def test_aliases_and_nesting_within_the_limits(tmp_path):
    deep = "[" * 29 + "]" * 29
    text = f"env: {{kwargs: {{a: &a {{x: 1}}, b: {{<<: *a, y: *a}}, c: {deep}}}}}\n"
    write_files(tmp_path, {"experiment/fine": text})
    kwargs = resolve("experiment=fine", tmp_path).values["env.kwargs"]
    assert (kwargs["b"], repr(kwargs["c"])) == ({"x": 1, "y": {"x": 1}}, deep)


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("env.kwargs.slippery=no", "Write false"),
        ("+env.kwargs.slippery=OFF", "Write false"),
        ("env.kwargs.slippery=true,No", "Write false"),
        ("env={kwargs:{a:[yes]}}", "Write true"),
        ("network.kwargs.norm=None", "Write null"),
        ("env.wrappers=[{_target_:a.B,clip:on}]", "Write true"),
        ("env.wrappers.0.clip=off", "Write false"),
        ("total_steps=range(1.000,9.000)", "write 1_000"),
    ],
)
def test_an_unclear_override(line, fix):
    assert fix in refusal(parse, line)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("'no'", "no"),
        ("'None'", "None"),
        ("none", "none"),
        ("False", False),
        ("null", None),
        ("10.000", 10.0),
        ("[nose,'off']", ["nose", "off"]),
    ],
)
def test_clear_arguments(tmp_path, text, meant):
    write_files(tmp_path, {"experiment/x": f"env:\n  kwargs:\n    x: {text}\n"})
    assert resolve("experiment=x", tmp_path).values["env.kwargs"] == {"x": meant}
    swept, _ = expand([parse(f"env.kwargs.x={text},1")], Composer())
    assert parse(f"env.kwargs.x={text}").value() == swept[0].value() == meant


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("env: {kwargs: {mode: None}}", "line 1: None would be passed as text"),
        ("env: {wrappers: [{_target_: a.B, mode: None}]}", "Write null"),
        ("env: {kwargs: {a: ['${oc.env:RLRUN_UNSET,false}']}}", "${oc.decode:"),
        ("total_steps: 300.000", "write 300_000"),
        ("total_steps: 1.000.000", "write 1_000_000"),
        ("total_steps: 300 000", "write 300_000"),
        ("network: {hidden: [1.000]}", "whole number"),
        ("seed: 010", "base 8"),
        ("checkpoint: {every_seconds: 1:30}", "base 60"),
    ],
)
def test_unclear_yaml(tmp_path, text, fix):
    write_files(tmp_path, {"experiment/x": text})
    assert fix in refusal(resolve, "experiment=x", tmp_path)


def test_three_zeros_after_a_point_are_unclear_only_in_a_whole_number():
    assert "write 300_000" in refusal(resolve, "total_steps=300.000")
    (swept,), _ = expand([parse("total_steps=1.000,2.000")], Composer())
    assert "write 1_000" in refusal(schema.convert, "total_steps", swept.value(), Count)
    values = resolve("env.reward_scale=2.000 env.kwargs.x=${env.reward_scale}").values
    assert repr((values["env.reward_scale"], values["env.kwargs"])) == "(2.0, {'x': 2.0})"

"""Values that a parser would read as something other than what their writer may have meant."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from rlrun.errors import Refusal

# Arguments for users' code. They have no declared type that would show up a misread value.
UNTYPED = re.compile(r"\b(kwargs|wrappers)\b")
# 300.000 is a whole number whether the point is a decimal one or separates thousands. It is passed
# on as text, which the schema reads for a real number, and refuses for a whole one.
THOUSANDS = re.compile(r"""(?<![\w.'"/-])[1-9]\d{0,2}\.000(?![\w.'"/])""")
# Text to Hydra, and so true to Python. A lower-case none is a common name for a mode.
_WORDS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_NULLS = ("None", "NONE")
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?(0[0-7_]*[1-7][0-7_]*[0-7]|\d[\d_]*(:[0-5]?\d)+(\.\d*)?)")


def meaning(word: str) -> str | None:
    """How to write what an unquoted word seems to say, if that is not text."""
    return "null" if word in _NULLS else _WORDS.get(word.lower())


def refuse_unclear_words(line: str, value: Any) -> None:
    """`value` is as Hydra parsed it, when quoted text is not yet a `str`."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            refuse_unclear_words(line, item)
    elif isinstance(value, str) and (meant := meaning(value)):
        raise Refusal(
            f"{line}: {value} would be passed as text, which counts as true. Write {meant}, or"
            f" for the text, quote it twice: \"KEY='{value}'\"."
        )


def refuse_words_from_variables(key: str, written: Any, finished: Any) -> None:
    """${oc.env:NAME,false} gives text, also when it falls back on its default."""
    if isinstance(written, dict | list):
        for name in written if isinstance(written, dict) else range(len(written)):
            refuse_words_from_variables(f"{key}.{name}", written[name], finished[name])
    elif str(written).startswith("${oc.env:") and UNTYPED.search(key):
        is_word = meaning(str(finished)) or str(finished).lower() in ("true", "false", "null")
        if isinstance(finished, str) and is_word:
            raise Refusal(
                f"{key}: {written} gives the text {finished}, which counts as true. Write"
                f" ${{oc.decode:{written}}}, with the variable set to true, false or null."
            )


def clarify_yaml(root: yaml.Node, file: object) -> None:
    """Refuse or retag those of a file's unquoted values that YAML would misread."""
    for node, untyped in _plain_values(root, untyped=False):
        where, text = f"{file}, line {node.start_mark.line + 1}", node.value
        if untyped and text in _NULLS:
            raise Refusal(
                f"{where}: {text} would be passed as text, which counts as true. Write null, or"
                f" '{text}' for the text."
            )
        if _OCTAL_OR_BASE_60.fullmatch(text):
            raise Refusal(
                f"{where}: YAML would read {text} in base {60 if ':' in text else 8}. Write a"
                f" plain number, or '{text}' for the text."
            )
        if not untyped and THOUSANDS.fullmatch(text):
            node.tag = yaml.resolver.BaseResolver.DEFAULT_SCALAR_TAG


def _plain_values(node: yaml.Node, untyped: bool) -> Iterator[tuple[yaml.ScalarNode, bool]]:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _plain_values(value, untyped or bool(UNTYPED.search(str(key.value))))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _plain_values(item, untyped)
    elif isinstance(node, yaml.ScalarNode) and not node.style:
        yield node, untyped

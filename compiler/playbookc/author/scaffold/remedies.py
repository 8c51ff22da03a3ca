"""Turns the advice in a data file's fault into settings that can be chosen without an editor."""

import re
import tomllib
from typing import Any, NamedTuple

from playbook_runtime.adapters.files.options import file_options
from playbook_runtime.errors import PlaybookError
from playbookc.author.scaffold.file_settings import Reading

# As `options.setting` writes it.
_ADVICE = re.compile(r'set (`\w+ = .*?`) under `\[files\."[^`]*"\]` in playbookc\.toml')
_LINE = re.compile(r"`((\w+) = .*?)`(?: or |$)")
_TO_BE_TYPED = ("encoding", "columns")  # of which the advice gives only an example


class Remedy(NamedTuple):
    """A setting. With no value, the user must give one."""

    key: str
    value: Any = None


def remedies_in(fault: str) -> list[Remedy]:
    """Return the settings that a fault offers."""
    found = []
    for line, key in (x for advice in _ADVICE.findall(fault) for x in _LINE.findall(advice)):
        try:
            found.append(Remedy(key, None if key in _TO_BE_TYPED else tomllib.loads(line)[key]))
        except tomllib.TOMLDecodeError:  # such as `header_line = N`
            found.append(Remedy(key))
    return found


def without_advice(fault: str) -> str:
    """Return what a fault says is wrong, without the clause that tells which setting to write."""
    if (advice := _ADVICE.search(fault)) is None:
        return fault
    before = fault[: advice.start()]
    return before.rpartition("; ")[0] or before


def typed(key: str, text: str) -> Remedy:
    """Return a setting whose value the user typed."""
    text = text.strip()
    if key == "columns":
        # The loader would take a second word for a type.
        return Remedy(key, ["_".join(name.split()) for name in text.split(",")])
    return Remedy(key, int(text) if key == "header_line" and text.isdecimal() else text)


def with_remedy(reading: Reading, remedy: Remedy) -> Reading:
    """Return a file's settings with one more, or raise PlaybookError if that is no good."""
    key, value = remedy
    changed = {**reading, key: {**reading.get(key, {}), **value} if key == "types" else value}
    try:
        file_options(changed)
    except ValueError as error:
        raise PlaybookError(str(error)) from None
    return changed

"""Finds where cases keep their clock, if the setting `clock` says that it is not in `now`."""

import re
from collections.abc import Sequence

from playbook_runtime.errors import shorten
from playbook_runtime.plan import InputField
from playbook_runtime.sql.names import usable_name
from playbook_runtime.values import TYPE_WORDS


def clock_field(clock: str, inputs: Sequence[InputField], columns: Sequence[str]) -> InputField:
    """Return the input that `clock` names, or else a field for that column or path.

    ValueError says that the input holds no time.
    """
    steps = tuple(step.replace(r"\.", ".") for step in re.split(r"(?<!\\)\.", clock))
    named = [
        *(each for each in inputs if each.name == clock),
        *(each for each in inputs if each.path == steps),
        *(each for each in inputs if usable_name(each.name) == usable_name(clock)),
    ]
    if not named:
        path = steps if len(steps) > 1 and clock not in columns else ()
        name = clock if path or clock in columns else steps[0]
        return InputField(name, "datetime", name, required=False, path=path)
    if named[0].type not in ("datetime", "date", "string"):
        raise ValueError(
            f"cannot take its clock from {shorten(clock)}, which is {TYPE_WORDS[named[0].type]}; "
            "if that counts seconds since 1970, give the input `field_type: epoch`"
        )
    return named[0]

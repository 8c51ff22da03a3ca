"""Compiles a pattern as RE2 itself reads it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

Test = Callable[[str], bool]

USUAL_MEMORY = 8 * 2**20  # RE2's own limit for a pattern


def re2_options(memory: int) -> Any:
    """Return the options with which every pattern is compiled."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = memory
    return options


@lru_cache(maxsize=16_384)
def plain_matcher(pattern: str, whole: bool = False, memory: int = USUAL_MEMORY) -> Test:
    """Compile a pattern as RE2 reads it, with ASCII classes. ValueError says what is wrong."""
    import re2

    try:
        compiled = re2.compile(pattern.encode(), re2_options(memory))
    except re2.error as error:
        reason = error.args[0]
        text = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        raise ValueError(text) from None
    find = compiled.fullmatch if whole else compiled.search
    return lambda text: find(text.encode(errors="replace")) is not None

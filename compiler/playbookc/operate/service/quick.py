"""Runs small cases on the event loop, where a thread would cost more than the decision."""

import time
from collections.abc import Callable
from typing import TypeVar

from playbook_runtime.errors import PlaybookError, describe_exception
from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import Plan
from playbook_runtime.workers import DeadlineError

_T = TypeVar("_T")

_MOST_WORK = 100_000  # a playbook's size times a body's, as each part of a rule may read it all
_MOST_BYTES = 4096
_SLOW = 0.005  # seconds; Python lets a busy thread hold up the loop for as long
_REST = 100  # after a slow run, threads take over for so many times its length


class QuickRuns:
    """The runs of one playbook that wait for nothing, and are too small to take long."""

    def __init__(self, plan: Plan, timeout: float, has_model_or_audit: bool) -> None:
        may_wait = has_model_or_audit or any(query.origin != "event" for query in plan.queries)
        self._most_bytes = 0 if may_wait else min(_MOST_BYTES, _MOST_WORK // _size_of(plan))
        self._timeout = timeout
        self._not_before = 0.0

    def takes(self, body_bytes: int) -> bool:
        """Say whether a request of this size may run on the loop."""
        return body_bytes <= self._most_bytes and time.monotonic() >= self._not_before

    async def call(self, work: Callable[[], _T]) -> _T:
        """As `Calls.call`, but with no thread."""
        started = time.monotonic()
        try:
            result = work()
        except Exception:
            raise
        except BaseException as error:  # a library's panic must not end the loop
            raise PlaybookError(describe_exception(error)) from None
        finally:
            # Size is only a guide: a short pattern can be costly.
            if (seconds := time.monotonic() - started) > _SLOW:
                self._not_before = time.monotonic() + seconds * _REST
        if seconds > self._timeout:
            raise DeadlineError(self._timeout)
        return result


def _size_of(plan: Plan) -> int:
    """Count the parts of a playbook, with its lists' entries, which their first use prepares."""
    expressions = plan.expressions() + plan.reported()
    entries = sum(len(x.value) for x in walk(*expressions) if isinstance(x.value, frozenset))
    inputs = sum(1 + len(field.fields) for field in plan.inputs)
    return 1 + inputs + entries + sum(each.size for each in expressions)

"""The pages of the review inbox, which alone have forms, a script and a style of their own."""

from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

from markupsafe import Markup

from playbookc.reports.figures import wait_text
from playbookc.reports.pages.case import decision_helpers
from playbookc.reports.pages.rendering import render


class _Inline(NamedTuple):
    """A file that stands in the page, and the hash by which the page's policy allows it."""

    text: Markup
    hash: str


def review_page(name: str, **values: Any) -> str:
    """Return the page of a template in templates/review."""
    shown = decision_helpers(is_whole=True)  # a reviewer has no other way to see the rest
    return render(
        f"review/{name}", age=_age, seconds_to=_seconds_to,
        as_typed=Markup.escape, own_style=_inline("review.css"), script=_inline("review.js"),
        **shown, **values,
    )  # fmt: skip


@cache
def _inline(name: str) -> _Inline:
    text = (files(__package__) / "templates" / "review" / name).read_text("ascii")
    return _Inline(Markup(text), b64encode(sha256(text.encode()).digest()).decode())


def _seconds_to(moment: datetime) -> int:
    return int((moment - datetime.now(UTC)).total_seconds())


def _age(clock: datetime) -> str:
    return wait_text(-_seconds_to(clock))

"""Cases whose answers the docs give. They check the reference as well as the product.

A disagreement that a search finds goes here, cut down, so that it does not depend on a seed.
"""

import pytest

from reference.conditions import Condition
from reference.evaluator import UNDECIDED, answer
from reference.playbooks import Project, first_match, outcome, recorded, run
from reference.world import INPUTS, QUERIES, Case

pytestmark = pytest.mark.slow

FAILED = None
TWO_LOGINS = {"logins": [{"failed": 5, "vpn": False}, {"failed": 0, "vpn": True}]}
EXAMPLES = [
    ("logins.failed > 3 and logins.vpn", TWO_LOGINS, False),
    ("any(logins.failed > 3) and any(logins.vpn)", TWO_LOGINS, True),
    ("all(logins.vpn)", {}, False),
    ("account.verified == false", {}, False),
    ("not account.verified", {}, True),
    ("logins.country != 'US'", {"logins": [{}]}, True),
    ("logins.country in logins.country", {"logins": [{}]}, False),
    ("sum(logins.risk) == 0 and avg(logins.risk) is null and 1 / 0 is null", {}, True),
    (
        "count(reports where reports.reason == 'spam' or account.verified) >= 1",
        {"reports": [{"reason": "spam"}]},
        True,
    ),
    ("true or any(logins.vpn)", {"logins": FAILED}, True),
    ("false and any(logins.vpn)", {"logins": FAILED}, False),
    ("not any(logins.vpn)", {"logins": FAILED}, UNDECIDED),
    ("128.20 - 28.20 >= 100", {}, True),
    ("sum(reports.amount) > 52.98", {"reports": [{"amount": 19.99}, {"amount": 32.99}]}, False),
    ("profile.score in [1e23]", {"profile": [{"score": 1e23}]}, True),
    ("now - '2026-06-01' == 12h and now - 900000000d < now", {}, True),
    (r"profile.bio matches '\bspam\b'", {"profile": [{"bio": "spamé"}]}, False),
    (r"profile.bio matches '\bspam\b'", {"profile": [{"bio": "买spam吧"}]}, True),
    (r"profile.bio matches '^\d+$'", {"profile": [{"bio": "٣٤\n"}]}, True),
    ("profile.bio matches '(?m)a$'", {"profile": [{"bio": "a\r\nb"}]}, True),
]


@pytest.mark.parametrize(("text", "given", "expected"), EXAMPLES, ids=[e[0] for e in EXAMPLES])
def test_an_example_has_its_answer(tmp_path, text, given, expected):
    rows = {q: [dict.fromkeys(QUERIES[q]) | row for row in given.get(q) or []] for q in QUERIES}
    failed = frozenset(query for query in given if given[query] is FAILED)
    condition, case = Condition(text, {}), Case(rows, dict.fromkeys(INPUTS), failed)
    assert answer(condition, case) == expected
    bundle = Project(tmp_path).compile(condition)
    assert outcome(run(bundle, case, recorded(case))) == expected
    assert failed or (first_match(bundle, case) is not None) == expected

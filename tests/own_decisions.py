"""A playbook that reads its own earlier decisions. Run as a program, it is a replica."""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from playbook_runtime import Bundle, Runner, open_audit

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
PLAYBOOK = """
use_case_id: {name}
version: {version}
input_context:
  - {{field_name: customer, field_type: {customer}, required: false}}
  - {{field_name: shop, required: false}}
  - {{field_name: amount, field_type: {amount}, required: false}}
  - {{field_name: note, required: false}}
history: {history}
labels: [{{label_id: DECLINE}}, {{label_id: APPROVE}}{more_labels}]
tags: [{{tag_id: in_shop, when: input.shop == 's1'}}]
decision_logic:
  on_failure: {on_failure}
  hard_rules: [{{rule_id: burst, condition: "{condition}", outcome: DECLINE, notice: "{notice}"}}]
  default_label: APPROVE
  unmatched: {unmatched}
"""
USUAL = {
    "name": "payments", "version": "1.0.0", "customer": "string", "amount": "float",
    "history": "{earlier: {of: decisions, same: customer, within: 1h}}", "on_failure": "review",
    "condition": "count(earlier) >= 5", "notice": "Too many", "unmatched": "default",
    "more_labels": "",
}  # fmt: skip


@cache
def payments(**changes):
    from playbook_compiler import compile_playbook

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "payments.playbook.yaml")
        path.write_text(PLAYBOOK.format(**USUAL | changes))
        return compile_playbook(path)


def minute(number):
    return NOON + timedelta(minutes=number)


def at_once(runner, cases):
    with ThreadPoolExecutor(len(cases)) as pool:
        return [(each.label, each.route) for each in pool.map(runner.run, cases)]


class Stuck:
    """A model that says when it is asked, and never answers."""

    def complete(self, request):
        print("asked", flush=True)
        time.sleep(60)


if __name__ == "__main__":
    bundle, location, cases = sys.argv[1:]
    replica = Runner(Bundle.load(bundle), model=Stuck(), audit=open_audit(location, timeout=60))
    print("ready", flush=True)
    input()
    print(json.dumps(at_once(replica, json.loads(cases))))

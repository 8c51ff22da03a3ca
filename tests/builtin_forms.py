"""Each way to write each built-in, worked out from its record, for tests that draw at random.

In a form, `{number}` stands for any value of that kind, and `{not}` for an optional `not`.
"""

import re
from ast import literal_eval
from itertools import product

from playbook_runtime.expressions.builtins import all_builtins

TYPES = {
    "number": "number", "string": "string", "time": "datetime", "duration": "duration",
    "boolean": "boolean",
}  # fmt: skip
KINDS = {"integer": "number", "float": "number"} | {own: kind for kind, own in TYPES.items()}
# An argument that a built-in checks, or that may be a list, is one of these that it accepts.
CONSTANTS = {
    "string": [
        "['US', 'ca', 'a.example']", "'us'", "['10.0.0.0/8', '::1']", "'UTC'", "'Asia/Kolkata'",
        "['^U', 's$']", "'([a-zU]+?)s?$'",
    ],
    "number": ["0", "2", "25"],
}  # fmt: skip
# These need a table, a score, a roll-out or a list column, and have tests of their own.
NOT_DRAWN = {"lookup", "score", "in_rollout", "has_item", "item_count"}


def _holes(parameter, kind):
    if not (parameter.takes_list or parameter.problem):
        return [f"{{{kind}}}"]
    fitting = []
    for text in CONSTANTS[kind]:
        values = value if isinstance(value := literal_eval(text), list) else [value]
        is_list = isinstance(value, list)
        needs_list = parameter.takes_list and parameter.is_constant
        fits = parameter.takes_list if is_list else not needs_list
        if fits and not (parameter.problem and any(map(parameter.problem, values))):
            fitting.append(text)
    assert fitting, "add a constant that it accepts to CONSTANTS"
    return fitting


def _spelt(record, holes):
    if record.name:
        return f"{record.name}({', '.join(holes)})"
    if len(holes) == 1:
        return re.sub(r"\w+", holes[0], record.usage)
    operator = record.usage.split()[1]
    return f"({holes[0]} {'{not}' * record.is_test}{operator} {holes[1]})"


def forms_of(record):
    """Yield each form, with the kind of its result."""
    signature = record.signature
    for count in range(1, len(signature.parameters) + 1 + signature.repeats):
        for kinds in product(TYPES, repeat=count) if signature.parameters_for(count) else ():
            if result := signature.result_of([TYPES[kind] for kind in kinds]):
                holes = map(_holes, signature.parameters_for(count), kinds)
                yield from ((_spelt(record, each), KINDS[result]) for each in product(*holes))


DRAWN = [each for each in all_builtins() if each.usage and each.op not in NOT_DRAWN]
# By the kind of the result, and then by built-in, so that each comes up as often as any other.
CALLS, AGGREGATES = {kind: {} for kind in TYPES}, {"number": {}, "time": {}}
TESTS = {}
for _record in DRAWN:
    for _form, _result in forms_of(_record):
        if _record.is_test:
            TESTS.setdefault(_record.op, []).append(_form)
        elif not _record.is_aggregate:
            CALLS[_result].setdefault(_record.op, []).append(_form)
        elif _result in AGGREGATES and f"{{{_result}}}" in _form:
            AGGREGATES[_result].setdefault(_record.op, []).append(_form)

"""What each operator, function and aggregate means. A new one is a line here.

A number is a Fraction. So is a duration, in seconds, and a time, in seconds since 1970.
"""

import operator

from reference import quantities, texts
from reference.patterns import count_matches, extract, matches

# These are false on null. `==` with a written null, and `in`, are the evaluator's business.
TESTS = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "contains": operator.contains,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "matches": matches,
}

# These too are false on null.
TEST_FUNCTIONS = {
    "has_lookalike": texts.has_lookalike,
    "has_word": texts.has_word,
    "in_domain": texts.in_domain,
    "in_network": texts.in_network,
    "links_outside": texts.links_outside,
    "links_to": texts.links_to,
}

# These pass null on.
FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if b else None,
    "abs": abs,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "concat": lambda *texts: "".join(texts),
    "count_matches": count_matches,
    "extract": extract,
    "distance_km": quantities.distance_km,
    "domain": texts.domain,
    "fold": texts.fold,
    "hour": quantities.hour,
    "length": len,
    "lower": str.lower,
    "max": max,
    "min": min,
    "round": quantities.rounded,
    "similarity": texts.similarity,
    "weekday": quantities.weekday,
}

FUNCTIONS_OF_NULL = {
    "coalesce": lambda *values: next((each for each in values if each is not None), None),
    "if": lambda holds, a, b: a if holds else b,
    "join": lambda *texts: "\n".join(each for each in texts if each is not None),
    "lookup": lambda table, key, default: table.get(key, default),
}

# Of the values that are not null, from the rows that pass `where`.
AGGREGATES = {
    "avg": lambda values: sum(values) / len(values) if values else None,
    "count": len,
    "count_distinct": lambda values: len(set(values)),
    "max": lambda values: max(values, default=None),
    "median": quantities.median,
    "min": lambda values: min(values, default=None),
    "percentile": quantities.percentile,
    "stddev": quantities.stddev,
    "sum": sum,
}

# Of each row's answer.
QUANTIFIERS = {
    "all": lambda answers: bool(answers) and all(answers),
    "any": any,
    "none": lambda answers: not any(answers),
}

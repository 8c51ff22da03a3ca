"""The learner splits a text into words where `has_word` does."""

import pytest

from playbook_runtime.expressions.builtins import function
from playbook_runtime.text.folding import fold
from playbookc.measure.learning.sets import members
from playbookc.measure.learning.texts import _words

pytestmark = pytest.mark.slow

TEXTS = ["best_casino deals", "casino", "you🙂", "🙂you", "don’t", "don't", "قِمَار_x", "قمار"] * 30


def test_each_word_has_the_cases_in_which_a_rule_would_find_it():
    words = _words([[text] for text in TEXTS], [fold(text) for text in TEXTS])
    assert {"casino", "casino deals", "🙂", "قمار"} <= words.keys()
    for word, cases in words.items():
        found = [at for at, text in enumerate(TEXTS) if function("has_word")(text, word)]
        assert list(members(cases)) == found, word

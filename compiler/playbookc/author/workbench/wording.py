"""Rewords the messages that were written for a terminal, so that they name a screen's controls."""

import re
from pathlib import Path

_REWORDED = {
    # Beginning from data
    r"--id, --label, --time, --entity and --label-time should each name a column of its own": (
        "the id, the time, the label and the entities each need a column of their own"
    ),
    r"; for that, add --label-delay 7d, or --label-time COLUMN": "",
    r"or give --label-delay": "or choose a delay",
    r"could be given as --time": "could have been their time",
    r"; for rules on the past of each, run: .*": ", but no rule can count by that",
    r",? or convert them in a view": "",
    r"; cast it to use it": ": rules cannot read its type",
    # The past cases
    r"give --db": "give `database` in playbookc.toml",
    r"; add --transpile to translate it.*": "",
    r"; `playbookc eval` measures that": ", which cannot be measured here",
    # Learning and tuning
    r"is below the target on the unseen hits that it adds: its precision there is (\S+) .*": (
        r"is weak where no other proposal agrees with it: of the unseen cases that only it "
        r"matches, about \1 are right, which is below your target. Consider leaving it out"
    ),
    r"is named by --ignore": "is left out, as you asked",
    r"(leave (?:it|its column) out) with --ignore": r"\1 and learn again",
    r"--allow cannot bring back": "no rule may read",
    r"--(?:ignore|allow) (`[^`]*`)": r"the field \1",
    r"; raise --max-cases": ", and only a sample of them was searched",
    r", or say where that is with --clock.*": "",
    r"`backtest --against` shows": "Review and save shows",
    r"compare with `backtest --against`": "see what that does in Review and save",
    r"as `check` would say": "as the checker would say",
    r"--since and --until cannot": "a period cannot",
    r"--since would hide": "the period's start would hide",
    r", and pick the period from the --out of a backtest": "",
}


def reworded(message: str, root: Path) -> str:
    """Return a message in the workbench's terms, with files named from the project's folder."""
    for pattern, words in _REWORDED.items():
        message = re.sub(pattern, words, message)
    return message.replace(f"{root}/", "")


def step_words(step: str) -> str:
    """Return a step of some long work as plain text, without the name of the database engine."""
    step = re.sub(r"^Running `.*` on \w+$", "Trying the rules on the past cases", step)
    return re.sub(r"^Opening \w+$", "Opening the data", step).replace("`", "")

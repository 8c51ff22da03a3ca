"""`learn` against a scikit-learn tree and RIPPER, and how it grows with the cases.

    python benchmarks/bench_learning.py [FOLDER [SPLITS]]

FOLDER holds a folder for each set, with `train.csv` and `test.csv`: `id`, `label` (BAD or OK), and
numbers or one `text`. Further splits shuffle the same rows. With no FOLDER, the data is made up.
"""

import csv
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import chi2
from sklearn.tree import DecisionTreeClassifier
from wittgenstein import RIPPER

from metering import playbookc
from playbookc.actions.drafts import open_draft
from playbookc.actions.learn import learn as learn_here
from playbookc.actions.listener import Listener
from playbookc.project.services import Flags, Services
from playbookc.reports.figures import wilson

TARGET, RULES, TESTS = 0.95, 10, 4


def start(folder, rows):
    folder.mkdir()
    with open(folder / "t.csv", "w", newline="", encoding="utf-8") as file:
        writer = None
        for row in rows:
            if writer is None:
                (writer := csv.DictWriter(file, row)).writeheader()
            writer.writerow(row)
    playbookc("init", folder / "p", "--from", folder / "t.csv", "--id", "id", "--label", "label")
    return folder / "p"


def learn(project):
    output, *used = playbookc("learn", project, "--label", "BAD", "--format", "json")
    return json.loads(output), *used


class Stopwatch(Listener):
    """Starts once the data is read, as the peers' does."""

    def step(self, name, done=0, total=None):
        if name == "Building tests":
            self.started = time.process_time()


def ours(train, test):
    with tempfile.TemporaryDirectory() as folder:
        found, whole, _ = learn(project := start(Path(folder, "train"), train))
        with Services(project, Flags()) as services:
            draft, watch = open_draft(project), Stopwatch()
            learn_here(
                services, draft, services.settings.cases, TARGET, label="BAD", listener=watch
            )
            seconds = time.process_time() - watch.started
        either = " or ".join(f"({rule['condition']})" for rule in found["rules"]) or "false"
        unseen = start(Path(folder, "test"), test)
        tried = json.loads(
            playbookc("try", unseen, either, "--label", "BAD", "--format", "json")[0]
        )
    precision = tried["right"] / (tried["hits"] or 1)
    return (
        precision,
        tried["right"] / tried["expected"],
        seconds,
        found["estimate"]["precision"],
        whole,
    )


def matrices(train, test):
    """Give the peers numbers: for text, its length and its 300 most telling words."""
    labels = [np.array([row["label"] == "BAD" for row in rows]) for rows in (train, test)]
    if "text" not in train[0]:
        names = [name for name in train[0] if name not in ("id", "label")]
        return [
            np.array([[float(x[n]) for n in names] for x in rows]) for rows in (train, test)
        ], labels
    texts = [[row["text"] for row in rows] for rows in (train, test)]
    words = CountVectorizer(binary=True, min_df=3).fit(texts[0])
    best = np.argsort(-chi2(words.transform(texts[0]), labels[0])[0])[:300]
    return [np.c_[words.transform(x)[:, best].toarray(), list(map(len, x))] for x in texts], labels


def tree(train, test, labels):
    """Each leaf is a rule."""
    fitted = DecisionTreeClassifier(max_depth=TESTS, min_samples_leaf=5, random_state=0)
    leaves = [fitted.fit(train, labels).apply(train), fitted.apply(test)]
    return [[each == leaf for each in leaves] for leaf in set(leaves[0])]


def ripper(train, test, labels):
    """It works on yes or no tests, so it gets the 150 best at deciles."""
    cuts = [
        (at, x) for at, c in enumerate(train.T) for x in set(np.quantile(c, np.arange(10) / 10))
    ]
    flags = [np.array([rows[:, at] > cut for at, cut in cuts]).T for rows in (train, test)]
    best = np.argsort(-np.nan_to_num(chi2(flags[0], labels)[0]))[:150]
    frames = [pd.DataFrame(x[:, best].astype(int)).add_prefix("t") for x in flags]
    fitted = RIPPER(k=2, max_rules=15, max_rule_conds=TESTS, random_state=0)
    fitted.fit(frames[0], labels, pos_class=True)
    return [
        [np.all([x[test.feature] == test.val for test in rule.conds], axis=0) for x in frames]
        for rule in fitted.ruleset_.rules
    ]


def peer(propose, train, test):
    """Take a peer's most precise rules, while the list's lower bound on train meets the target."""
    (seen, unseen), (labels, answers) = matrices(train, test)
    started = time.process_time()
    rules = propose(seen, unseen, labels)
    seconds = time.process_time() - started
    hits, taken = [np.zeros(len(x), bool) for x in (labels, answers)], 0
    for rule in sorted(rules, key=lambda x: -wilson(labels[x[0]].sum(), x[0].sum() or 1, 1.64)[0]):
        more = hits[0] | rule[0]
        if taken < RULES and wilson(labels[more].sum(), more.sum(), 1.64)[0] >= TARGET:
            hits, taken = [more, hits[1] | rule[1]], taken + 1
    right = answers[hits[1]].sum()
    return right / (hits[1].sum() or 1), right / answers.sum(), seconds


def made_up(count, seed):
    rng = random.Random(seed)
    for number in range(count):
        row = {f"x{at}": round(rng.expovariate(0.01), 2) for at in range(20)}
        is_bad = (row["x0"] > 200 and row["x1"] < 80) or (row["x2"] < 30 and row["x3"] > 150)
        yield {"id": number, **row, "label": "BAD" if is_bad != (rng.random() < 0.005) else "OK"}


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def compare(sets, splits):
    print(f"\nOn test, over {splits} splits: precision, recall, times met, CPU seconds")
    for name, (train, test) in sets.items():
        results = {"learn": [], "tree": [], "RIPPER": []}
        for seed in range(splits):
            rows = train + test
            if seed:
                random.Random(seed).shuffle(rows)
            parts = rows[: len(train)], rows[len(train) :]
            results["learn"].append(ours(*parts))
            results["tree"].append(peer(tree, *parts))
            results["RIPPER"].append(peer(ripper, *parts))
        for who, runs in results.items():
            precision, recall, seconds, *_ = map(mean, zip(*runs, strict=True))
            met = sum(run[0] >= TARGET for run in runs)
            print(f"  {name:<10}{who:<8}{precision:>8.1%}{recall:>8.1%}{met:>4}{seconds:>8.2f}")
        error = mean(abs(run[3] - run[0]) for run in results["learn"])
        whole = mean(run[4] for run in results["learn"])
        print(f"  {name:<10}estimate off by {100 * error:.1f} points; whole command {whole:.2f} s")


def growth():
    print("\nThe whole command, with 20 columns: cases, CPU seconds, GiB")
    for count in (10_000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            found, seconds, memory = learn(start(Path(folder, "t"), made_up(count, 1)))
        assert found["target_met"]
        print(f"  {count:>10,}{seconds:>8.1f}{memory:>8.2f}")


def main(folder=None, splits=1):
    if folder is None:
        compare({"made up": (list(made_up(4000, 1)), list(made_up(2000, 2)))}, splits)
        growth()
    else:
        found = sorted(path.parent for path in Path(folder).glob("*/train.csv"))
        compare({x.name: (read(x / "train.csv"), read(x / "test.csv")) for x in found}, int(splits))


if __name__ == "__main__":
    main(*sys.argv[1:])

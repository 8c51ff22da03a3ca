"""`learn` on raw payments, against LightGBM on the same features.

    python benchmarks/bench_events.py [FILE TRAIN_FROM TRAIN_UNTIL TEST_FROM TEST_UNTIL]

FILE has `id`, `at`, `customer`, `terminal`, `amount` and `fraud` (0 or 1). Each period is from one
date until before another. With no arguments, the payments are made up.
"""

import csv
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np

from made_up_payments import COLUMNS, payments
from metering import playbookc
from playbookc.actions.drafts import open_cases, open_draft
from playbookc.actions.listener import SILENT
from playbookc.measure.learning.columns import columns_of
from playbookc.measure.learning.history import History
from playbookc.measure.learning.sets import flags_of
from playbookc.measure.learning.vocabulary import Vocabulary
from playbookc.project.services import Flags, Services

TARGET, LABEL = 0.9, "1"
MADE_UP_DATES = "2026-01-01", "2026-02-23", "2026-03-02", "2026-03-17"


def cases_in(project, *periods):
    within = " OR ".join(f"now >= '{start}' AND now < '{end}'" for start, end in periods)
    with Services(project, Flags()) as services:
        return f"SELECT * FROM ({services.settings.cases}) WHERE {within}"


def ours(project, train, test):
    options = "--format", "json", "--cases"
    asked = "learn", project, "--precision", TARGET, *options, cases_in(project, train)
    output, seconds, memory = playbookc(*asked)
    found = json.loads(output)
    rules, estimate = [rule["condition"] for rule in found["rules"]], found["estimate"]
    either = " or ".join(f"({rule})" for rule in rules) or "false"
    tried = json.loads(playbookc("try", project, either, *options, cases_in(project, test))[0])
    print(*rules, sep="\n", end="\n\n")
    show("learn", tried["right"], tried["hits"], tried["expected"])
    print(f"  {len(rules)} rules from {found['cases']:,} cases, {seconds:.0f} s, {memory:.2f} GiB")
    show_estimate(estimate["precision"], estimate["recall"])


def features(project, train, test):
    """Return what `learn` may test, in the same steps, with each case's label and day."""
    draft, cases = open_draft(project), cases_in(project, train, test)
    with (
        Services(project, Flags()) as services,
        open_cases(services, draft, cases, None, SILENT) as source,
    ):
        history = History(source, LABEL, 10**7, 0)
        assert not history.is_sample, "too many cases to hold"
        tests = Vocabulary(draft.checked, columns_of(history), history, ()).tests
    sets = [test.cases for test in tests.plain]
    sets += [cases for entries in tests.entries for cases in entries.cases.values()]
    columns = [np.frombuffer(scale._ranks, np.uint8) for scale in tests.scales]
    columns += [np.fromiter(flags_of(each, len(history.cases)), np.uint8) for each in sets]
    matrix = np.array(columns, np.float32).T
    matrix[matrix == 255] = np.nan  # the rank of a missing value
    labels = np.array([case.expected == LABEL for case in history.cases])
    return matrix, labels, np.array([f"{case.now:%F}" for case in history.cases])


def threshold(scores, labels):
    """Return the lowest score at which the target is met, with the precision and recall there."""
    order = np.argsort(-scores)
    right = labels[order].cumsum()
    precision = right / np.arange(1, len(order) + 1)
    at = max(np.flatnonzero(precision >= TARGET), default=0)
    return scores[order[at]], precision[at], right[at] / right[-1]


def peer(project, train, test):
    """Fit on the older four fifths, as `learn` does, and take the threshold from the rest."""
    matrix, labels, days = features(project, train, test)
    seen, unseen = np.flatnonzero(days < train[1]), days >= test[0]
    fit, check = np.split(seen[np.argsort(days[seen], kind="stable")], [len(seen) * 4 // 5])
    settings = {"objective": "binary", "learning_rate": 0.05, "lambda_l2": 1, "num_threads": 1}
    started = time.process_time()
    data = lightgbm.Dataset(matrix[fit], labels[fit])
    model = lightgbm.train(settings | {"verbose": -1}, data, 200)
    least, *estimate = threshold(model.predict(matrix[check]), labels[check])
    seconds = time.process_time() - started
    scores, answers = model.predict(matrix[unseen]), labels[unseen]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    show("LightGBM", answers[scores >= least].sum(), (scores >= least).sum(), answers.sum())
    print(f"  200 trees on {matrix.shape[1]} features, {seconds:.0f} s without making those")
    print(f"  {memory:.2f} GiB, with the features of both periods")
    show_estimate(*estimate)
    print(f"  recall at the best threshold in hindsight {threshold(scores, answers)[2]:.1%}")


def show(who, right, hits, wanted):
    print(f"{who}: precision {right / (hits or 1):.1%}, recall {right / wanted:.1%}", flush=True)


def show_estimate(precision, recall):
    print(f"  estimate {precision:.1%} and {recall:.1%}", flush=True)


def main(file=None, *dates):
    with tempfile.TemporaryDirectory() as folder:
        if file is None:
            file, dates = Path(folder, "payments.csv"), MADE_UP_DATES
            with open(file, "w", newline="", encoding="utf-8") as output:
                csv.writer(output).writerows([COLUMNS, *payments()])
        project = Path(folder, "project")
        columns = "--id", "id", "--label", "fraud", "--time", "at", "--entity", "customer,terminal"
        playbookc("init", project, "--from", file, *columns, "--label-delay", "7d")
        ours(project, dates[:2], dates[2:])
        peer(project, dates[:2], dates[2:])


if __name__ == "__main__":
    main(*sys.argv[1:])

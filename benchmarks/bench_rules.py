"""`Bundle.first_match` beside hand-tuned Python."""

from functools import partial

from harness import compile_files, race, report
from workload import hand_tuned, make_rows, make_rules, playbook_files


def main():
    rules = make_rules(20)
    bundle, by_hand = compile_files(playbook_files(rules)), hand_tuned(rules)
    for query, tests in rules:
        rows = make_rows(10)
        rows[query][5] |= {column: value[0] if op == "in" else value for column, op, value in tests}
        assert bundle.first_match(rows) == by_hand(rows) is not None
    for count in (10, 1):
        rows = make_rows(count)
        assert bundle.first_match(rows) is by_hand(rows) is None
        contenders = {
            "hand-tuned Python": partial(by_hand, rows),
            "playbookc": partial(bundle.first_match, rows),
        }
        report(
            f"first_match, 20 rules, {count} rows a query", race(contenders), "hand-tuned Python"
        )


if __name__ == "__main__":
    main()

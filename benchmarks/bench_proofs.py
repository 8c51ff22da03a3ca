"""A whole `check`, proofs included, of 200 rules and of 2,000."""

import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import report, write_files
from playbook_compiler import check_playbook
from workload import QUERIES, make_rules, playbook_files


def varied(rules):
    """Give a third of the rules a count, an alternative or a text test."""
    files, rng, lines = playbook_files(rules), random.Random(4), []
    for line in files["bench.playbook.yaml"].splitlines():
        if "condition:" in line:
            query, number = rng.choice(QUERIES), rng.randrange(1000, 9000)
            line += rng.choice(
                [
                    f" and count({query} where {query}.n0 > {number}) >= 3",
                    f" or {query}.s0 == 'w{number}' and {query}.n1 < -{number}",
                    f" and lower({query}.s1) contains 'w{number}'",
                    *[""] * 6,
                ]
            )
        lines.append(line)
    guarantee = lines[lines.index("  hard_rules:") + 2].split(": ", 1)[1]
    lines += ["guarantees:", "  - guarantee_id: g", "    label: REMOVE", f"    when: {guarantee}"]
    return files | {"bench.playbook.yaml": "\n".join(lines)}


def main():
    times = {}
    for count in (20, 200, 2000):
        with tempfile.TemporaryDirectory() as folder:
            path = write_files(Path(folder), varied(make_rules(count)))
            started = time.perf_counter()
            found = check_playbook(path)
            times[f"{count:,} rules"] = time.perf_counter() - started
            assert all(each.severity == "warning" for each in found)
            print(f"{count:,} rules: {dict(Counter(each.code for each in found))}")
    del times["20 rules"]  # it only warms up
    report("check, with all proofs", times, "200 rules")


if __name__ == "__main__":
    main()

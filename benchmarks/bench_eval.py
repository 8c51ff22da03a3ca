"""`playbookc eval` on recorded cases, against the same runs with no file, checks or grading."""

import contextlib
import io
import json
import platform
import tempfile
import time
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path

from playbook_compiler import compile_playbook
from playbook_runtime import RecordedEvidence, Runner, ScriptedModel
from playbookc.cli import cli

PLAYBOOKS = Path(__file__).parent.parent / "playbooks"


def seconds(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def measure(name, folder):
    bundle = compile_playbook(PLAYBOOKS / f"{name}.playbook.yaml")
    bundle.save(folder / "bundle.json")
    rows = list(map(json.loads, (PLAYBOOKS / f"{name}.golden.jsonl").read_text().splitlines()))
    for count in (10_000, 100_000):
        with open(folder / f"{count}.jsonl", "w") as file:
            for number, row in enumerate(islice(cycle(rows), count)):
                print(json.dumps(row | {"id": f"case-{number}"}), file=file)
    for row in rows:
        row["now"] = datetime.fromisoformat(row["now"])
        if "replies" in row:
            row["replies"] = [r if isinstance(r, str) else json.dumps(r) for r in row["replies"]]

    def bare():
        for row in islice(cycle(rows), 10_000):
            model = ScriptedModel(row["replies"]) if "replies" in row else None
            Runner(bundle, RecordedEvidence(row["evidence"]), model).run(row["input"], row["now"])

    def evaluate(count):
        files = [str(folder / "bundle.json"), "--golden", str(folder / f"{count}.jsonl")]
        with contextlib.redirect_stdout(io.StringIO()) as output:
            cli(["eval", *files, "--format", "json"], standalone_mode=False)
        assert json.loads(output.getvalue())["cases"] == count

    pairs = [(seconds(bare), seconds(lambda: evaluate(10_000))) for _ in range(3)]
    plain, small = map(min, zip(*pairs, strict=True))
    large = seconds(lambda: evaluate(100_000))
    print(f"\n{name}, processor time (Python {platform.python_version()}, {platform.machine()})")
    print(f"  10,000 bare runs   {plain:7.2f} s")
    print(f"  eval of 10,000     {small:7.2f} s{small / plain:7.2f}x bare runs (target 2)")
    print(f"  eval of 100,000    {large:7.2f} s{large / small:7.2f}x 10,000 (target 12)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for playbook in ("known_hash_match", "account_takeover"):
            measure(playbook, Path(scratch))

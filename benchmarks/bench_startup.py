"""Whole processes: a cold `check`, and loading a bundle."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import race, report
from playbook_compiler import compile_playbook

PLAYBOOK = Path(__file__).parent.parent / "playbooks" / "account_takeover.playbook.yaml"


def python(*arguments):
    return partial(
        subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    contenders = {
        "importing the four libraries": python(
            "-c", "import lark, yaml, sqlglot; from pydantic import BaseModel"
        ),
        **{
            path.stem: python("-m", "playbookc", "check", path)
            for path in PLAYBOOK.parent.glob("*.playbook.yaml")
        },
    }
    report(
        "A cold check of one playbook", race(contenders, rounds=3), "importing the four libraries"
    )
    with tempfile.TemporaryDirectory() as folder:
        compile_playbook(PLAYBOOK).save(bundle := Path(folder, "a.bundle.json"))
        load = "import sys; from playbook_runtime import Bundle; Bundle.load(sys.argv[1])"
        contenders = {
            "a bare interpreter": python("-c", "pass"),
            "loading a bundle": python("-c", load, bundle),
        }
        report("Start-up of the runtime", race(contenders, rounds=7), "a bare interpreter")


if __name__ == "__main__":
    main()

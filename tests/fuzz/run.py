"""Fuzzes one target with atheris: `python -m fuzz.run TARGET FOLDER [libFuzzer's flags]`.

The corpus grows in FOLDER/TARGET/corpus. The search goes on after a fault, and the shortest input
for each place that raised is kept in FOLDER/TARGET/faults. Name such a file to run it again.
"""

import random
import sys
import traceback
from pathlib import Path

import atheris

OURS = ["playbook_grammar", "playbook_compiler", "playbook_runtime", "playbookc"]


def main(name, folder, *flags):
    with atheris.instrument_imports(include=OURS):
        from fuzz.all_targets import TARGETS

    home = Path(folder, name).absolute()
    target = TARGETS[name](home / "project")
    if flags and not flags[0].startswith("-"):
        target.run(Path(flags[0]).read_bytes())
        return
    for part in ("corpus", "faults"):
        (home / part).mkdir(exist_ok=True)
    for index, seed in enumerate(target.seeds()):
        (home / "corpus" / f"seed-{index}").write_bytes(seed.encode(errors="replace"))

    def run(data):
        try:
            target.run(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
            kept = home / "faults" / kind
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)
                kept.with_suffix(".txt").write_text(traceback.format_exc(), errors="replace")

    def mutate(data, size, seed):
        chance = random.Random(seed)
        if chance.random() < 0.5:
            return atheris.Mutate(data, size)
        return target.mutate(chance, data)[:size]

    options = ["-max_len=8192", "-len_control=0", "-timeout=60", "-print_final_stats=1"]
    options += [f"-artifact_prefix={home / 'faults'}/", *flags, str(home / "corpus")]
    atheris.Setup([sys.argv[0], *options], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])

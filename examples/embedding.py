"""Run a playbook inside your own program, on evidence that is not in an SQL database.

python examples/embedding.py
"""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from playbook_compiler import compile_playbook
from playbook_runtime import EvidenceRequest, Queues, Runner

PLAYBOOK = Path(__file__).parent.parent / "playbooks" / "known_hash_match.playbook.yaml"

# This stands in for the API of a hash matcher.
MATCHES = {
    "up_1": [{"entry_id": "e_7", "list_name": "shared", "severity": "critical", "distance": 0}],
    "up_2": [],
}


class MatcherEvidence:
    """An `EvidenceStore`: any thread-safe object with `fetch`."""

    def fetch(self, request: EvidenceRequest) -> Iterable[Mapping[str, Any]]:
        """Return one query's rows, with the columns that its catalog entry has."""
        upload_id = request.parameters["upload_id"]
        if upload_id not in MATCHES:
            # Never return no rows for "I do not know": a rule would read that as "no match".
            raise ConnectionError("the matcher did not answer")
        match request.query.id:
            case "upload_matches":
                return MATCHES[upload_id]
            case "upload_scan":
                return [{"uploaded_at": request.now, "scanned_at": request.now}]
            case "uploader_record":
                return [{"matched_uploads": 0, "last_matched_at": None}]
        raise LookupError(f"the matcher has no {request.query.id}")


def main() -> None:
    """Decide one case directly, then some jobs of a review queue."""
    logging.basicConfig(format="log: %(message)s")
    # In production, build once and use Bundle.load, which needs only the runtime.
    runner = Runner(compile_playbook(PLAYBOOK), evidence=MatcherEvidence())
    result = runner.run({"upload_id": "up_1"})
    print("up_1:", result.label, result.route)

    # On an enqueue path, use Queues: it never raises, and never outlasts its deadline.
    queues = Queues({"hash_matches": runner}, timeout=5)
    for item_id in ("up_2", "up_3", "not an id"):
        job = queues.run_for_job("org_1", "hash_matches", item_id, "upload", {"upload_id": item_id})
        print(f"{item_id}:", f"{job.label} {job.route}" if job else "enqueued with no decision")


if __name__ == "__main__":
    main()

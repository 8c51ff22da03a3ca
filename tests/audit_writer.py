"""Stores sessions, and prints each result once it is returned: BUNDLE LOCATION PREFIX COUNT."""

import os
import sys

from playbook_runtime import AuditError, Bundle, RecordedEvidence, Runner, open_audit

path, location, prefix, count, *file_limit = sys.argv[1:]
if file_limit:
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (int(file_limit[0]),) * 2)
bundle = Bundle.load(path)
evidence = RecordedEvidence({"logins": [{"failed": 12, "ip": "x" * 3000}]})
print("ready", flush=True)
sys.stdin.readline()
try:
    with open_audit(location, timeout=60) as store:
        runner = Runner(bundle, evidence, audit=store)
        for number in range(int(count)):
            # Every writer races for each fifth session.
            session = f"shared-{number}" if number % 5 == 4 else f"{prefix}-{number}"
            result = runner.run({"account_id": "a1"}, session_id=session)
            os.write(1, f"{session} {result.ran_at.isoformat()}\n".encode())
except AuditError as error:
    sys.exit(str(error))

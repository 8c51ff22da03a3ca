#!/bin/sh
# Calls a running service. Start one first:
#
#     playbookc serve playbooks --db examples/data --audit audit.db
#     examples/call_with_curl.sh [URL]
set -eu

url=${1:-http://127.0.0.1:8080}

call() {
  path=$1
  shift
  # The token goes in on standard input, because other users can read a command's arguments.
  curl --silent --show-error --fail-with-body --noproxy 127.0.0.1,localhost --header @- \
    "$@" "$url$path" <<HEADERS
Content-Type: application/json
${PLAYBOOKC_TOKEN:+Authorization: Bearer $PLAYBOOKC_TOKEN}
HEADERS
  echo
}

# Decide a case. The session id makes it safe to send again.
call /v1/playbooks/known_hash_match/runs --data '{
  "inputs": {"upload_id": "up_critical"},
  "session_id": "curl-example-1"
}'

# Decide a job in a review queue. playbooks/playbookc.toml names the queue's playbook.
call /v1/queues/reported_comments/jobs --data '{
  "org_id": "org_1",
  "item_id": "c_subscribe",
  "item_type_id": "comment",
  "item_data": {"comment_id": "c_subscribe"}
}'

# Fetch the first decision from the audit store.
call /v1/sessions/curl-example-1

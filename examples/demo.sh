#!/bin/sh
# A tour of playbookc on the sample data. Run it with `make demo`; it needs no key and no network.
set -eu

say() { printf '\n== %s\n\n' "$1"; }
show() { printf '$ %s\n' "$*"; "$@"; }
decide() {
  playbook=$1
  shift
  show playbookc run "playbooks/$playbook.playbook.yaml" --db examples/data \
    --now 2026-06-01T12:00:00Z "$@"
}

say "The playbooks are checked against their SQL"
show playbookc check playbooks

say "A slip in a rule is an error, not a rule that never fires"
show playbookc check examples/mistakes || [ $? = 1 ]

say "A rule decides a case from real SQL, and shows the row that matched"
decide known_hash_match --input upload_id=up_critical

say "A new device starts a deep dive, which finds a payout"
decide account_takeover --input account_id=acct_cashout

say "No rule matches and there is no model, so a person decides"
decide comment_spam --input comment_id=c_disguised

say "The model asks for more evidence, then advises. Its replies here are RECORDED: no model is called"
decide account_takeover --input account_id=acct_traveller \
  --reply examples/replies/request.json --reply examples/replies/verdict.md

say "A RECORDED reply that was cut off is never completed, so a person decides"
decide comment_spam --input comment_id=c_disguised \
  --reply examples/replies/cut_off.txt --reply examples/replies/cut_off.txt

say "Three commands take a labelled CSV, of made-up orders, to a backtested playbook"
project=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$project"' EXIT
trap 'exit 1' INT TERM
cp examples/history/orders.csv "$project"
python examples/history/make_payments.py > "$project/payments.jsonl"
cd "$project"
show playbookc init fraud --from orders.csv --id order --label outcome --time placed
show playbookc learn fraud --label FRAUD --precision 0.9 --write
show playbookc backtest fraud

say "From a log of raw, made-up payments, rules are learned on each card's and terminal's past"
show head -n 1 payments.jsonl
show playbookc init live --from payments.jsonl --id id --time created --label right \
  --entity data.card,data.terminal --label-delay 1d
show playbookc learn live --precision 0.9 --write

say "The rules are made live by removing their status, and the playbook is served"
echo "\$ sed -i.old '/status: shadow/d' live/payments.playbook.yaml"
sed -i.old '/status: shadow/d' live/payments.playbook.yaml
echo '$ playbookc serve live --port 0 &'
playbookc serve live --port 0 > serve.log 2>&1 &
server=$!
until url=$(grep -so 'http://127[0-9.:]*' serve.log); do
  kill -0 "$server" 2> /dev/null || { server=; cat serve.log; exit 1; }
  sleep 0.2
done

say "Two new payments arrive on one card, and the second is declined"
python - "$url" <<'END'
import json, sys
from http.client import HTTPConnection

service = HTTPConnection(sys.argv[1].removeprefix("http://"))
for amount, expected in ((40, "APPROVE"), (1900, "DECLINE")):
    event = {"data": {"card": "card_3", "terminal": "till_40", "amount": amount}}
    body = json.dumps({"event": event})
    service.request("POST", "/v1/playbooks/payments/runs", body, {"Content-Type": "application/json"})
    result = json.load(service.getresponse())
    print(f"POST {body}\n  {result['label']}, as {result['hard_rule_triggered'] or 'no rule'} matched")
    if result["label"] != expected:
        sys.exit(f"It should have been {expected}.")
END

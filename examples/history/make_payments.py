"""Prints made-up card payments as JSON Lines. Fraud is a stolen card, or a tampered terminal."""

import json
import random
from datetime import UTC, datetime

START = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp())
DAY = 86_400
DAYS, PAYMENTS, CARDS, TERMINALS = 90, 12_000, 200, 150

chance = random.Random(1)
usual_amounts = [chance.uniform(5, 150) for _ in range(CARDS)]
# A tampered terminal stays so for four weeks. The last of them still is when the log ends.
tampered_from = {terminal: START + 7 * terminal * DAY for terminal in range(11)}

for number, created in enumerate(sorted(chance.sample(range(START, START + DAYS * DAY), PAYMENTS))):
    card, terminal = chance.randrange(CARDS), chance.randrange(TERMINALS)
    amount = usual_amounts[card] * chance.uniform(0.5, 1.5)
    is_stolen = chance.random() < 0.02
    if is_stolen:
        amount *= 8
    is_tampered = 0 <= created - tampered_from.get(terminal, 0) < 28 * DAY
    payment = {"card": f"card_{card}", "terminal": f"till_{terminal}", "amount": round(amount, 2)}
    outcome = "DECLINE" if is_stolen or is_tampered else "APPROVE"
    print(json.dumps({"id": f"pay_{number}", "created": created, "data": payment, "right": outcome}))

"""Prints made-up card payments as JSON Lines. Fraud is a stolen card, or a tampered terminal."""

import json
import math
import random
import time

DAY = 86_400
DAYS, PAYMENTS, CARDS, TERMINALS = 60, 5_000, 100, 60
# The log ends at the last midnight, so that a payment that arrives now has a past.
START = (int(time.time()) // DAY - DAYS) * DAY

chance = random.Random(1)
usual_amounts = [chance.uniform(5, 150) for _ in range(CARDS)]
tampered_from = {terminal: START + 7 * terminal * DAY for terminal in range(7)}

for number, created in enumerate(sorted(chance.sample(range(START, START + DAYS * DAY), PAYMENTS))):
    card, terminal = chance.randrange(CARDS), chance.randrange(TERMINALS)
    amount = usual_amounts[card] * chance.uniform(0.5, 1.5)
    is_stolen = chance.random() < 0.02
    if is_stolen:
        amount *= 8
    is_tampered = created >= tampered_from.get(terminal, math.inf)
    payment = {"card": f"card_{card}", "terminal": f"till_{terminal}", "amount": round(amount, 2)}
    outcome = "DECLINE" if is_stolen or is_tampered else "APPROVE"
    print(
        json.dumps({"id": f"pay_{number}", "created": created, "data": payment, "right": outcome})
    )

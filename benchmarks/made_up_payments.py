"""Card payments with three kinds of fraud, each of which shows only against the past."""

import random
from datetime import datetime, timedelta

START, DAYS = datetime(2026, 1, 1), 75
COLUMNS = ["id", "at", "customer", "terminal", "amount", "device", "fraud"]


def payments(customers=2000, seed=1):
    """Return rows in time order. A customer pays about once a day."""
    rng = random.Random(seed)
    terminals = range(customers // 2)
    # A bad merchant makes up most of its payments, from some day on, for two to four weeks.
    starts = {x: rng.uniform(-20, DAYS) for x in rng.sample(terminals, customers // 80)}
    bad_days = {x: (day, day + rng.uniform(14, 28)) for x, day in starts.items()}
    rows = []
    for customer in range(customers):
        for day, terminal, amount, device, is_fraud in _of_one_card(rng, terminals):
            start, end = bad_days.get(terminal, (0, 0))
            is_fraud = is_fraud or (start <= day < end and rng.random() < 0.95)
            if day < DAYS:
                at = START + timedelta(seconds=int(day * 86400))
                rows.append((at, customer, terminal, round(amount, 2), device, int(is_fraud)))
    return [(number, *row) for number, row in enumerate(sorted(rows))]


def _of_one_card(rng, terminals):
    usual, shops = rng.lognormvariate(3.4, 0.6), rng.sample(terminals, 12)
    device, day = _device(rng), 0
    while (day := day + rng.expovariate(1)) < DAYS:
        if rng.random() < 0.01:
            device = _device(rng)
        for again in range(rng.choices([1, 2, 4], [94, 5, 1])[0]):
            amount = usual * rng.lognormvariate(0, 0.6)
            yield day + again / 500, rng.choice(shops), amount, device, False
    if rng.random() < 0.04:  # card testing: many small payments within minutes
        day, device = rng.uniform(0, DAYS), _device(rng)
        for _ in range(rng.randint(5, 14)):
            day += rng.expovariate(1000)
            yield day, rng.choice(terminals), rng.uniform(0.5, 6), device, True
    if rng.random() < 0.12:  # a takeover: a few large payments from a new device
        day, device = rng.uniform(0, DAYS), _device(rng)
        for _ in range(rng.randint(1, 4)):
            day += rng.expovariate(8)
            yield day, rng.choice(terminals), usual * rng.uniform(3, 12), device, True


def _device(rng):
    return f"d{rng.getrandbits(40):010x}"

"""Writes offers.csv, a made-up shop's log, for docs/decisions.md.

The shop mostly sends a coupon, and tries the other offers one time in ten each. In truth, young customers answer to
free shipping, and those on the pro plan buy anyway.
"""

import csv

import numpy as np

OFFERS = ["coupon", "none", "shipping"]
CHANCES = [0.8, 0.1, 0.1]
COSTS = [4.0, 0.0, 2.0]

random = np.random.default_rng(0)
with open("offers.csv", "w", newline="") as file:  # noqa: PTH123
    table = csv.writer(file)
    table.writerow(["customer", "age", "plan", "offer", "chance", "profit"])
    for customer in range(40_000):
        age = int(random.integers(18, 70))
        plan = random.choice(["basic", "plus", "pro"])
        offer = random.choice(3, p=CHANCES)
        buys = 0.5 if plan == "pro" else [0.3, 0.1, 0.6 - age / 140][offer]
        table.writerow(
            [customer, age, plan, OFFERS[offer], CHANCES[offer], (random.random() < buys) * (20 - COSTS[offer])]
        )

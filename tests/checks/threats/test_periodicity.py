"""The test of whether events are periodic."""

import itertools
import random

from capsift.checks.threats.periodicity import periodicity_of


def test_events_at_random_times_are_not_periodic():
    rng = random.Random(1)
    for _ in range(3000):
        rate, count = 10 ** rng.uniform(-2.5, 0.5), rng.choice([6, 8, 12, 20, 50, 200])
        times = list(itertools.accumulate(rng.expovariate(rate) for _ in range(count)))
        assert periodicity_of(times, [200] * count) is None

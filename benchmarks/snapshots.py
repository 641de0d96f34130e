"""Generates monthly snapshots of customers. Each row's label says whether the customer leaves in the next six months.

The labels of one customer's neighbouring months overlap, and the features hardly change between them. A model can
therefore score well on a random sample of rows by recognising customers, without learning anything that lasts.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

N_MONTHS = 30
HORIZON = 6


@dataclass(frozen=True)
class Snapshots:
    """A table with a row for each customer in each month. `signal` is the effect of the features, and may be 0."""

    name: str
    signal: float
    seed: int
    n_customers: int = 3_000

    def read(self) -> pd.DataFrame:
        """Return all the rows."""
        random, count = np.random.default_rng(self.seed), self.n_customers
        income, age = random.lognormal(10.5, 0.5, count), random.uniform(20, 75, count)
        plan = random.choice(["basic", "plus", "family"], count)
        usage = random.normal(size=count) + np.cumsum(random.normal(0, 0.05, (N_MONTHS + HORIZON, count)), axis=0)
        effect = -0.8 * usage + 0.6 * (plan == "basic") - 0.02 * (age - 45) - 0.5 * (np.log(income) - 10.5)
        monthly_risk = 1 / (1 + np.exp(3.2 - self.signal * effect))

        months = np.arange(N_MONTHS + HORIZON)[:, np.newaxis]
        joins = random.integers(-12, N_MONTHS, count)
        would_leave = (random.random(usage.shape) < monthly_risk) & (months > joins)
        leaves = np.where(would_leave.any(axis=0), would_leave.argmax(axis=0), N_MONTHS + HORIZON)
        month, customer = np.nonzero(((months >= joins) & (months < leaves))[:N_MONTHS])
        return pd.DataFrame(
            {
                "customer": customer,
                "month": pd.date_range("2022-01-01", periods=N_MONTHS, freq="MS")[month],
                "income": income[customer].round(),
                "age": (age[customer] + month / 12).round(1),
                "plan": plan[customer],
                "usage": usage[month, customer].round(3),
                "y": leaves[customer] <= month + HORIZON,
            }
        )

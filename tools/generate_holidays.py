"""Generates the dates that the option `holidays` knows, from Python's `holidays` package (MIT licence).

Run `make holidays` to follow a new version of that package. The output is gzipped JSON:

- `holidays` has an entry for each distinct holiday: the days from 1 January 1970 to its first date, and then the days
  from each date to the next.
- `regions` maps a code such as `US` or `GB-ENG` to its first year, its last year and the indices of its holidays.
"""

from __future__ import annotations

import gzip
import json
import warnings
from collections import defaultdict
from datetime import date
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import holidays

OUTPUT = Path(__file__).parents[1] / "crates/gbm-forecast/src/times/holidays.json.gz"
YEARS = range(1980, 2061)
# Some countries list every Sunday. A forecast's weekly season has that effect, so a name this frequent is left out.
MAX_DAYS_PER_YEAR = 40


def dates_by_holiday(calendar: holidays.HolidayBase) -> list[list[date]]:
    """Return the dates of each holiday. A day off that is observed in place of a holiday is a holiday of its own."""
    dates = defaultdict(set)
    for day in calendar:
        for name in calendar.get_list(day):
            # Brackets hold remarks, such as that a date is estimated.
            dates[name.split(" (")[0], "observed" in name].add(day)
    return sorted(sorted(days) for days in dates.values() if len(days) <= MAX_DAYS_PER_YEAR * len(YEARS))


def main() -> None:
    """Write the file."""
    indices: dict[tuple[int, ...], int] = {}
    regions = {}
    for country, parts in sorted(holidays.list_supported_countries(include_aliases=False).items()):
        for part in [None, *parts]:
            calendar = holidays.country_holidays(country, part, YEARS, language="en_US")
            if not calendar:
                continue
            gaps = [
                tuple((later - earlier).days for earlier, later in pairwise([date(1970, 1, 1), *days]))
                for days in dates_by_holiday(calendar)
            ]
            own = [indices.setdefault(holiday, len(indices)) for holiday in gaps]
            regions[f"{country}-{part}".upper() if part else country] = [min(calendar).year, max(calendar).year, own]
    contents = {"source": f"holidays {version('holidays')}", "holidays": list(indices), "regions": regions}
    OUTPUT.write_bytes(gzip.compress(json.dumps(contents, separators=(",", ":")).encode(), mtime=0))


if __name__ == "__main__":
    # The package warns of each year for which it can only estimate a country's dates.
    warnings.simplefilter("ignore")
    main()

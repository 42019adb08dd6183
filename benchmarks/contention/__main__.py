"""Measures how much one user, worker or analyst slows down the rest of a lab.

    python -m benchmarks.contention [CASE ...] [--scale 0.1]

Each case has scratch servers of its own, and compares the lab with itself in the same run. The
model is a stand-in.
"""

import argparse
import time

from benchmarks.contention import cases
from benchmarks.rig import run_main

CASES = {
    "runs": cases.many_runs,
    "link": cases.slow_link,
    "bulk": cases.bulk_changes,
    "frozen": cases.frozen_submit,
    "analyst": cases.analyst_locks,
    "fleet": cases.large_fleet,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Of {', '.join(CASES)}.")
    parser.add_argument("--scale", type=float, default=1.0, help="A share of the full sizes.")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"There is no case {unknown[0]!r}. Choose from {', '.join(CASES)}.")
    if not 0 < arguments.scale < float("inf"):
        parser.error("--scale must be a positive number.")
    for name in arguments.cases or CASES:
        started = time.monotonic()
        for line in CASES[name](arguments.scale):
            print(f"{name}: {line}", flush=True)
        print(f"{name}: the case took {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    run_main(main)

"""Prints the tables in docs/benchmarks.md. Start it with scripts/bench."""

import sys

import history
import hunt
import stress

PARTS = {"hunt": hunt.flaky, "green": hunt.green, "stress": stress.main, "history": history.main}

if __name__ == "__main__":
    names = sys.argv[1:] or list(PARTS)
    if not PARTS.keys() >= set(names):
        raise SystemExit(f"The parts are: {', '.join(PARTS)}")
    for name in names:
        PARTS[name]()

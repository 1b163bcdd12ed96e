"""Prints the tables in docs/benchmarks.md. Start it with scripts/bench."""

import sys

import changed
import history
import hunt
import overhead
import scale
import stress

PARTS = {
    "flaky": hunt.flaky,
    "green": hunt.green,
    "one-test": hunt.one_test,
    "changed": changed.main,
    "scale": scale.sizes,
    "shards": scale.shards,
    "stress": stress.main,
    "overhead": overhead.main,
    "history": history.main,
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(PARTS)
    if not PARTS.keys() >= set(names):
        raise SystemExit(f"The parts are: {', '.join(PARTS)}")
    for name in names:
        PARTS[name]()

"""`make chaos`: many random faults, one after another, on one cluster."""

import argparse
import time
from random import Random

from tests.chaos.cluster import running_cluster
from tests.chaos.faults import FAULTS
from tests.chaos.rounds import play

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

random = Random(options.seed)
with running_cluster() as cluster:
    for number in range(1, options.faults + 1):
        fault, began = random.choice(FAULTS), time.monotonic()
        print(f"{number} of {options.faults}: {fault.__name__}", end="", flush=True)
        try:
            play(cluster, fault, f"round-{number}", random)
        except Exception:
            for replica in cluster.replicas:
                print(f"\n--- a replica's log ends:\n{replica.process.log()[-4000:]}")
            raise
        print(f" ({time.monotonic() - began:.1f} s)")
print(f"{options.faults} passed, 0 failed")

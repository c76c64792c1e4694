"""The long run: python -m tests.differential --cases 10000"""

import argparse
import math
import sys

from tests.differential.comparison import Tally
from tests.differential.scenarios import PROBES_A_CLUSTER
from tests.differential.upstream import hearings

parser = argparse.ArgumentParser(prog="python -m tests.differential")
parser.add_argument("--cases", type=int, default=10_000, help=f"rounded up to {PROBES_A_CLUSTER} a cluster")
parser.add_argument("--seed", type=int, default=0, help="of the first cluster; the next ones count up")
options = parser.parse_args()

tally = Tally()
for hearing in hearings(range(options.seed, options.seed + math.ceil(options.cases / PROBES_A_CLUSTER))):
    for difference in tally.add(hearing):
        print(difference, flush=True)
print(tally.report())
sys.exit(bool(tally.differences))

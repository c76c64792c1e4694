from random import Random

import pytest

from tests.chaos.cluster import running_cluster
from tests.chaos.faults import FAULTS
from tests.chaos.rounds import play


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as started:
        yield started


@pytest.mark.timeout(300)
@pytest.mark.parametrize("fault", FAULTS)
def test_no_node_is_overcommitted_no_gang_left_in_part_and_no_pod_lost(cluster, fault):
    play(cluster, fault, fault.__name__.replace("_", "-"), Random(fault.__name__))

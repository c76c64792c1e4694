"""The engine plans only a little ahead of the binds."""

import asyncio

import pytest

from phalanx.engine.binder import WINDOW
from phalanx.framework import BindPlugin
from phalanx.testing import Harness, make_nodes, make_pods


@pytest.mark.parametrize(("is_congested", "windows"), [(False, 3), (True, 1)])
def test_binds_that_hang_make_way_for_others_unless_all_binds_are_held_up(is_congested, windows):
    sent = []

    class Hanging(BindPlugin):
        async def bind(self, state, pod, node_name, annotations):
            sent.append(pod.name)
            await asyncio.Event().wait()

    harness = Harness([*make_nodes(2), *make_pods(4 * WINDOW)], [Hanging])
    harness.engine.binder.is_congested = lambda: is_congested
    harness.advance(2.5)
    assert len(sent) == windows * WINDOW
    harness.restart()

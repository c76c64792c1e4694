"""For tests that are coroutines."""

import asyncio
from contextlib import asynccontextmanager
from functools import wraps

import uvloop

from phalanx.kube.connection import Connection
from phalanx.kube.credentials import Credentials


def on_a_loop(test):
    @wraps(test)
    def run(*args, **kwargs):
        uvloop.run(test(*args, **kwargs))

    return run


async def until(check):
    async with asyncio.timeout(30):
        while not check():  # noqa: ASYNC110 - any condition will do
            await asyncio.sleep(0.005)


@asynccontextmanager
async def connected(kubeconfig):
    connection = Connection(Credentials(str(kubeconfig)))
    try:
        yield connection
    finally:
        await connection.close()

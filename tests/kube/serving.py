"""An HTTP(S) server on loopback, in a thread of its own."""

import asyncio
from contextlib import contextmanager
from threading import Thread

from aiohttp import web


@contextmanager
def serving(handler, tls=None, on_close=None):
    """Answers every request with `handler`, and yields the port."""
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start():
        runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        return runner

    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield runner.addresses[0][1]
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        if on_close:
            asyncio.run_coroutine_threadsafe(on_close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

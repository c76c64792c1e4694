"""/metrics, /healthz and /readyz. They share the scheduler's loop, so they stop answering if it is stuck."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

Check = Callable[[], str]
"""Returns what is wrong, or nothing."""


class ListenError(Exception):
    pass


@asynccontextmanager
async def serve(
    host: str, port: int, registry: CollectorRegistry, health: Check, readiness: Check
) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if asked for 0."""

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    def probe(check: Check) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def answer(request: web.Request) -> web.Response:
            fault = check()
            return web.Response(text=fault or "ok", status=503 if fault else 200)

        return answer

    app = web.Application()
    app.add_routes(
        [
            web.get("/metrics", metrics),
            web.get("/healthz", probe(health)),
            web.get("/readyz", probe(readiness)),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except (OSError, UnicodeError) as error:
            raise ListenError(f"--listen {host}:{port}: {getattr(error, 'strerror', error)}") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()

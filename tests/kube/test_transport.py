import asyncio

import pytest
from aiohttp import web

from phalanx.framework import ApiError
from phalanx.kube import connection as module
from tests.kube.kubeconfigs import write_kubeconfig
from tests.kube.running import connected, on_a_loop
from tests.kube.serving import serving


async def echo(request):
    if request.path == "/headers":
        return web.Response(text=" ".join(request.headers))
    if request.path.endswith("/slow"):
        await asyncio.sleep(0.3)
    if request.path.endswith("/cut"):
        response = web.StreamResponse(headers={"Content-Length": "100"})
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response
    return web.Response(text=f"{request.raw_path} {request.transport.get_extra_info('peername')[1]}")


@pytest.fixture
def leading_to(sandbox, tmp_path):
    with serving(echo) as port:

        def kubeconfig(server="http://127.0.0.1:{port}", proxy=None, **options):
            cluster = {"server": server.format(port=port)} | (
                {"proxy-url": proxy.format(port=port)} if proxy else {}
            )
            return write_kubeconfig(tmp_path / "kubeconfig", sandbox, cluster=cluster, **options)

        yield kubeconfig


@on_a_loop
async def test_a_connection_is_reused_and_the_servers_path_is_kept(leading_to):
    async with connected(leading_to("http://127.0.0.1:{port}/clusters/a")) as connection:
        first, second = [await connection.request("GET", "/api", query={"a": "b c"}) for _ in range(2)]
    assert first == second
    assert first.startswith(b"/clusters/a/api?a=b+c ")


@on_a_loop
async def test_a_late_answer_is_never_taken_for_the_next_requests(leading_to):
    async with connected(leading_to()) as connection:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(connection.request("GET", "/slow"), 0.05)
        assert (await connection.request("GET", "/next")).startswith(b"/next ")


@pytest.mark.parametrize("path", ["/slow", "/cut"])
@on_a_loop
async def test_an_answer_that_stalls_or_breaks_off_is_no_answer(leading_to, monkeypatch, path):
    monkeypatch.setattr(module, "_SILENCE", 0.05)
    async with connected(leading_to()) as connection:
        with pytest.raises(ApiError) as failure:
            await connection.request("GET", path)
    assert failure.value.status == 0


@on_a_loop
async def test_a_plain_proxy_is_given_the_whole_address(leading_to):
    async with connected(leading_to(proxy="http://127.0.0.1:{port}")) as connection:
        assert (await connection.request("GET", "/api")).startswith(b"http://127.0.0.1:")


@on_a_loop
async def test_a_token_cannot_add_a_header(leading_to):
    async with connected(leading_to(user={"token": "secret\r\nImpersonate-User: admin"})) as connection:
        names = (await connection.request("GET", "/headers")).split()
    assert b"Authorization" in names
    assert b"Impersonate-User" not in names


@on_a_loop
async def test_nothing_is_written_past_the_leadership_deadline(leading_to):
    async with connected(leading_to()) as connection:
        connection.write_deadline = 0
        assert await connection.request("GET", "/api")
        with pytest.raises(ApiError, match="Lease"):
            await connection.request("POST", "/api", {})

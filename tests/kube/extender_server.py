"""An extender whose answers the test supplies."""

import inspect
import json
from collections import defaultdict
from contextlib import contextmanager

from aiohttp import web

from tests.kube.serving import serving


class ExtenderServer:
    def __init__(self, answers):
        self.answers = answers
        """By path, without its first slash: a document, a Response, or a function of the question."""
        self.heard = defaultdict(list)

    async def handle(self, request):
        verb, question = request.path[1:], json.loads(await request.content.read())
        self.heard[verb].append(question)
        answer = self.answers[verb]
        answer = answer(question) if callable(answer) else answer
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, web.Response) else web.json_response(answer)


@contextmanager
def extender_server(answers=None, tls=None):
    server = ExtenderServer(answers or {})
    with serving(server.handle, tls) as port:
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        yield server

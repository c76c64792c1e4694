"""An extender that notes what kube-scheduler is about to do."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class Witness(ThreadingHTTPServer):
    """Its records are by the pod's UID, and hold the first attempt."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.nodes, self.candidates = {}, {}
        self.config = {
            "urlPrefix": f"http://127.0.0.1:{self.server_port}",
            "bindVerb": "bind",
            "preemptVerb": "preempt",
            "nodeCacheCapable": True,
            "httpTimeout": "100s",
        }

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """kube-scheduler is killed with its connections open."""

    def bind(self, args):
        self.nodes.setdefault(args["PodUID"], args["Node"])
        return {"Error": "only asking"}

    def preempt(self, args):
        offered = args["NodeNameToMetaVictims"]
        first = self.candidates.setdefault(args["Pod"]["metadata"]["uid"], offered)
        # When its evictions are refused it tries again at once, until it is left with no candidate.
        return {"NodeNameToMetaVictims": offered if first is offered else {}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        verb = {"/bind": self.server.bind, "/preempt": self.server.preempt}[self.path]
        reply = json.dumps(verb(args)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *args):
        pass

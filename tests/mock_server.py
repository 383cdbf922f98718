"""An OpenAI-compatible server on loopback that gives whatever replies a test tells it to."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def mock_server(*replies, models=("only",)):
    """Each reply is a status, a text, or a function from the request to a status and a body. None hangs.

    The last one repeats. A model is a name, or a function that gives its card.
    """
    waiting = list(replies)

    class Handler(BaseHTTPRequestHandler):
        def send(self, status, body):
            self.send_response(status)
            for header in (("Content-Type", "application/json"), ("retry-after-ms", 1)):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.send(200, {"data": [model() if callable(model) else {"id": model} for model in models]})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (reply := waiting.pop(0) if len(waiting) > 1 else waiting[0]) is None:
                time.sleep(1)
            elif callable(reply):
                self.send(*reply(request))
            elif isinstance(reply, int):
                self.send(reply, {"error": {"message": f"you sent {self.headers['Authorization']}"}})
            else:
                self.send(200, {"choices": [{"message": {"content": reply}}]})

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def completion(content, finish_reason="stop", logprobs=None, usage=None, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason, "logprobs": logprobs}
    return 200, {"choices": [choice], "usage": usage}

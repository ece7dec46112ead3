"""A chat endpoint on loopback that answers from a script, and is as strict as real ones."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmark.oracle import toy

USAGE = {"prompt_tokens": 100, "completion_tokens": 600, "total_tokens": 700}


def fenced(code):
    return f"Let me see.\n\n```python\n{code}\n```\nDone."


BUY = f"print(request_experiment('knockdown', '{toy.CAUSAL}')['delta'])"
SUBMIT = fenced(toy.SUBMIT)


@dataclass
class Raw:
    """A body of bytes, of JSON, or of pieces that are sent `pause` seconds apart."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    pause: float = 0


def completion(content, finish_reason="stop", usage=USAGE, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    about = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted", "usage": usage}
    return Raw(about | {"choices": [choice | {"finish_reason": finish_reason}]})


def refusal(message, status=400, **fields):
    return Raw({"error": {"message": message, **fields}}, status)


def call(name, arguments, **options):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": "call_1", "type": "function", "function": function}]
    return completion(None, **{"finish_reason": "tool_calls"} | options, tool_calls=calls)


def stream(*deltas, finish_reason="stop"):
    """With no `finish_reason`, it breaks off."""
    events = [json.dumps({"choices": [{"index": 0, "delta": delta}]}) for delta in deltas]
    if finish_reason:
        last = {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}
        events += [json.dumps(last), json.dumps({"choices": [], "usage": USAGE}), "[DONE]"]
    return Raw(b": waiting\r\n\r\n" + "".join(f"data: {event}\r\n\r\n" for event in events).encode())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = {"path": self.path, "key": self.headers["Authorization"], "at": time.monotonic(), **body}
        self.server.requests.append(request)
        if any(not each.get("content") and not each.get("tool_calls") for each in body["messages"]):
            step = Raw({"error": {"message": "messages must not be empty"}}, 400)
        else:
            step = self.server.script(request) if callable(self.server.script) else self.server.script.pop(0)
        if isinstance(step, float):
            time.sleep(step)
            return
        if isinstance(step, int):
            step = Raw(f"no, {self.headers['Authorization']}".encode(), step)
        elif not isinstance(step, Raw):
            step = completion(step)
        self.send_response(step.status)
        for name, value in ({"Content-Type": "application/json"} | step.headers).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            for piece in step.body if isinstance(step.body, tuple) else [step.body]:
                self.wfile.write(piece if isinstance(piece, bytes) else json.dumps(piece).encode())
                time.sleep(step.pause)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(script=()):
    """`script` is a list of steps, or a function from a request to one.

    A step is a `Raw` answer, a status, a wait with no answer (a float), or else a completion's content.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests = script, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()

"""A stand-in for a generation server. It answers as vLLM does, and a token is one byte.

    python -m benchmarks.soak.generator PORT FILE

While FILE exists, its requests for tokens fail in several ways.
"""

import json
import random
import sys
from collections.abc import Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

END = 256  # the token that ends a text
CONTEXT = 4096
_MODELS = json.dumps({"data": [{"id": "model", "owned_by": "vllm", "max_model_len": CONTEXT}]})
_STREAM = "text/event-stream"


def continuation(prompt: Sequence[int], budget: int) -> list[int]:
    """The tokens that follow a prompt. Another prompt is very unlikely to get the same ones."""
    answer = random.Random(bytes(prompt)).randrange(10**9)
    return [*f" So the answer is {answer}.\n".encode(), END][:budget]


class _Server(ThreadingHTTPServer):
    allow_reuse_port = True  # The soak keeps the port reserved, even while this server is down.
    request_queue_size = 512
    failing: Path


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def log_message(self, *_: object) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError, json.JSONDecodeError):  # A worker died in mid-request.
            super().handle()

    def do_GET(self) -> None:
        self._answer(200, _MODELS)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tokens = continuation(body["prompt"], body["max_tokens"])
        start, rest = (
            f"data: {json.dumps({'choices': [{'token_ids': part}]})}\n\n"
            for part in (tokens[:20], tokens[20:])
        )
        if not self.server.failing.exists():
            self._answer(200, f"{start}{rest}data: [DONE]\n\n", _STREAM)
            return
        failures = [
            (500, '{"error": "The engine has died."}', "application/json"),
            (503, '{"error": "Too many requests."}', "application/json"),
            (200, "<html>A proxy's page</html>", "text/html"),
            (200, f'{start}data: {{"error": "Out of memory."}}\n\n', _STREAM),
            (200, start, _STREAM),  # It breaks off in the middle of the answer's digits.
        ]
        self._answer(*random.choice(failures))

    def _answer(self, status: int, text: str, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    server = _Server(("127.0.0.1", int(sys.argv[1])), _Handler)
    server.failing = Path(sys.argv[2])
    server.serve_forever()

"""A loopback server that stands in for a model provider."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

VERDICT = json.dumps(
    {
        "verdict": "REVIEW",
        "rationale": "Two failed sign-ins came from a new country.",
        "confidence_score": 4,
        "u_llm": 0.1,
        "supporting_evidence": ["logins: two failures from FR"],
        "contradicting_evidence": [],
    }
)


@dataclass
class Answer:
    """A response. `body` is bytes, or anything else to send as JSON."""

    body: Any = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0
    drip: str | None = None  # "head" or "body": from there on, a byte every 20 ms
    raw: bytes | None = None  # sent in place of a response, before hanging up


class Received(NamedTuple):
    path: str
    headers: dict[str, str]
    body: Any
    client_port: int


def openai_answer(text=VERDICT, stop="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": stop}
    return Answer({"choices": [choice], "usage": {"prompt_tokens": 9000, "completion_tokens": 35}})


def anthropic_answer(text=VERDICT, stop="end_turn"):
    content = [{"type": "text", "text": text}] if isinstance(text, str) else text
    usage = {"input_tokens": 6000, "cache_read_input_tokens": 3000, "output_tokens": 35}
    return Answer({"type": "message", "content": content, "stop_reason": stop, "usage": usage})


def error_answer(status, message="it went wrong", headers=None, **error):
    return Answer({"error": {"message": message, **error}}, status, headers or {})


ANSWERS = {"openai": openai_answer, "anthropic": anthropic_answer}


class ModelServer(ThreadingHTTPServer):
    """Gives its answers in order, then repeats the last. One may be a function of the request."""

    request_queue_size = 1024

    def __init__(self, *answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.stopping = threading.Event()
        self.client_left = threading.Event()
        self._answers = answers
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def answer_to(self, request):
        with self._lock:
            answer = self._answers[min(len(self.requests), len(self._answers) - 1)]
            self.requests.append(request)
        return answer(request) if callable(answer) else answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()
        self.server.client_left.set()

    def do_POST(self):
        size = int(self.headers["content-length"])
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path, headers, json.loads(body), self.client_address[1])
        answer = self.server.answer_to(request)
        self._pause(answer.delay)
        if answer.raw is not None:
            self.wfile.write(answer.raw)
            raise ConnectionError
        head, body = _encode(answer)
        response = head + body
        at_once = {"head": 0, "body": len(head), None: len(response)}[answer.drip]
        self.wfile.write(response[:at_once])
        for byte in response[at_once:]:
            self._pause(0.02)
            self.wfile.write(bytes([byte]))

    def _pause(self, seconds):
        if self.server.stopping.wait(seconds):
            raise ConnectionError


def _encode(answer):
    body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
    headers = {"content-type": "application/json", "content-length": len(body), **answer.headers}
    lines = [f"HTTP/1.1 {answer.status} Mock", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode(), body

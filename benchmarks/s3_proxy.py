"""A proxy for an S3 server that delays requests, fails some, and keeps a record of all."""

import random
import re
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
ASKS_LEAVE = re.compile(rb"\r\nExpect: 100-continue\r\n")  # and so waits for a further round trip
UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


@dataclass
class Request:
    client: str
    method: str
    path: str
    start: float
    end: float
    sent: int = 0
    received: int = 0


def in_a_row(requests):
    """The longest chain of requests of which each began after the last had ended. No run waits for more."""
    count, free_from = 0, 0.0
    for request in sorted(requests, key=lambda request: request.end):
        if request.start >= free_from:
            count, free_from = count + 1, request.end
    return count


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream, suppress(OSError):
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.answer, args=(upstream,), daemon=True).start()
            try:
                self.ask(upstream)
            finally:
                upstream.shutdown(socket.SHUT_RDWR)

    def ask(self, upstream):
        proxy, buffer = self.server, memoryview(bytearray(1 << 18))
        while size := self.request.recv_into(buffer):
            if line := REQUEST_LINE.match(buffer[:size]):
                now = time.monotonic()
                self.current = Request(
                    self.client_address[0], line[1].decode(), line[2].decode(), now, now + proxy.delay
                )
                proxy.requests.append(self.current)
                time.sleep(proxy.delay * (2 if ASKS_LEAVE.search(buffer[:size]) else 1))
                if (draw := proxy.random.random()) < proxy.failing:  # half get an error, and half no answer
                    return self.request.sendall(UNAVAILABLE if draw < proxy.failing / 2 else b"")
            self.current.sent += size
            upstream.sendall(buffer[:size])

    def answer(self, upstream):
        buffer = memoryview(bytearray(1 << 18))
        with suppress(OSError):
            while size := upstream.recv_into(buffer):
                self.current.received += size
                self.current.end = time.monotonic()
                self.request.sendall(buffer[:size])
            self.request.shutdown(socket.SHUT_RDWR)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 1024

    def __init__(self, host, upstream):
        super().__init__((host, 0), _Connection)
        self.upstream, self.url = upstream, f"http://{host}:{self.server_address[1]}"
        self.delay, self.failing, self.requests, self.random = 0.0, 0.0, [], random.Random(0)

    @contextmanager
    def recording(self, delay=0.0, failing=0.0):
        """Yield a list that gains each request of the block."""
        self.delay, self.failing, self.requests = delay, failing, (requests := [])
        try:
            yield requests
        finally:
            self.delay, self.failing, self.requests = 0.0, 0.0, []


@contextmanager
def serving(host, upstream):
    with Proxy(host, upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()

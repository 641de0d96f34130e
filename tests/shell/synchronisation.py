"""Waits for a process, or pauses its work at a chosen point, so that tests have no race conditions."""

import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

# Only a test that has already failed waits this long.
TIMEOUT = 120


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_each(process, folder, read):
    """Yields `read(entry)` for each entry of /proc/PID/`folder`, and skips entries that vanish meanwhile."""
    for entry in Path(f"/proc/{process.pid}/{folder}").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            yield read(entry)


def thread_names(process):
    return list(read_each(process, "task", lambda thread: (thread / "comm").read_text().strip()))


class Gate:
    """Blocks an executor's messages whenever `condition(executor)` is true, until the gate is opened."""

    def __init__(self, condition):
        self.condition = condition
        self.reached_by = []
        self.opened = threading.Event()

    def pass_through(self, executor):
        if not self.opened.is_set() and self.condition(executor):
            self.reached_by.append(executor)
            self.opened.wait()

    def wait(self, client):
        """Returns the first executor that is blocked. Fails if the client exits first."""
        wait_until(lambda: self.reached_by or client.poll() is not None)
        assert client.poll() is None, client.communicate()
        return self.reached_by[0]

    def open(self):
        self.opened.set()


class Relay:
    """A TCP proxy to a port of 127.0.0.1. It calls `before_request` before it forwards each chunk from a caller."""

    def __init__(self, address, port, before_request):
        self.listener, self.port, self.before_request = socket.create_server(address), port, before_request
        self.address = "{}:{}".format(*self.listener.getsockname())
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=self.listener.accept()[:1], daemon=True).start()

    def serve(self, caller):
        with suppress(OSError), caller, socket.create_connection(("127.0.0.1", self.port)) as server:
            replies = threading.Thread(target=forward, args=(server, caller, lambda: None), daemon=True)
            replies.start()
            forward(caller, server, self.before_request)
            replies.join()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def forward(source, destination, before_chunk):
    with suppress(OSError):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(1 << 16):
            before_chunk()
            destination.sendall(chunk)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)

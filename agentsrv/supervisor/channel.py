"""A socket on the event loop. Unlike an asyncio transport it is usable as soon as it is made, and can be drained."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from agentsrv.frames import take_frames

_READ_BYTES = 65536


class Sender:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()
        self.sent = 0
        """How many bytes it has been given."""

    def send(self, data: bytes) -> None:
        self.sent += len(data)
        if self._unsent:
            self._unsent += data
        elif (sent := self._send(data)) < len(data):
            self._unsent += data[sent:]
            self._loop.add_writer(self._socket, self._send_rest)

    def end_sending(self) -> None:
        with suppress(OSError):  # the other end may have gone
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        if self._unsent:
            self._loop.remove_writer(self._socket)
        self._socket.close()

    def _send(self, data: bytes | bytearray) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            return len(data)  # the other end has gone, which the reader learns too

    def _send_rest(self) -> None:
        del self._unsent[: self._send(self._unsent)]
        if not self._unsent:
            self._loop.remove_writer(self._socket)


class Channel(Sender):
    def __init__(
        self, connection: socket.socket, received: Callable[[list[bytes]], None], ended: Callable[[], None]
    ) -> None:
        super().__init__(connection)
        self._received = received
        self._ended = ended
        self._buffer = bytearray()
        self._open = True
        self.resume()

    def pause(self) -> None:
        if self._open:
            self._loop.remove_reader(self._socket)

    def resume(self) -> None:
        if self._open:
            self._loop.add_reader(self._socket, self._read)

    def drain(self) -> None:
        while self._open and self._read():
            pass

    def close(self) -> None:
        self.pause()
        self._open = False
        super().close()

    def _read(self) -> bool:
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self.pause()
            self._open = False
            self._ended()
            return False
        self._buffer += data
        self._received(take_frames(self._buffer))
        return True

"""Encodes the messages between a supervisor and its workers as frames with a length, for their sockets.

A worker has two sockets, so that an answer or a cancel never queues behind work. Each message is one frame.

    work socket      supervisor -> worker    Setup once, then a Start for each run
                     worker -> supervisor    every Report
    control socket   supervisor -> worker    Answer, Accepted, Cancel
"""

import struct

from msgspec import msgpack

from agentsrv.messages import Message

FRAME_HEADER = struct.Struct("!I")
_encode = msgpack.Encoder().encode


def frame(message: Message) -> bytes:
    body = _encode(message)
    return FRAME_HEADER.pack(len(body)) + body


def take_frames(buffer: bytearray) -> list[bytes]:
    """Remove the whole frames from the front of what a socket has delivered, and return their bodies."""
    bodies = []
    start = 0
    while len(buffer) >= (body := start + FRAME_HEADER.size):
        end = body + FRAME_HEADER.unpack_from(buffer, start)[0]
        if end > len(buffer):
            break
        bodies.append(bytes(buffer[body:end]))
        start = end
    del buffer[:start]
    return bodies

"""An agent's connection to its supervisor, and the background loop on which all its waiting is done."""

import asyncio
import itertools
import select
import socket
import threading
from collections.abc import Callable, Set

from msgspec import Struct, msgpack

from agentsrv import frames, messages
from agentsrv.messages import Accepted, Answer, Cancel, Report, Request
from fexlang.errors import Code, FexError

MOST_KEPT_MEGABYTES = 64


def refuse_large(what: str, value: Struct) -> None:
    """Raise if a value is too large for the supervisor to hold and store."""
    if len(msgpack.encode(value)) > MOST_KEPT_MEGABYTES << 20:
        message = f"{what} would take more than {MOST_KEPT_MEGABYTES} MB; keep data in HOLD files, not in variables"
        raise FexError(Code.LIMIT_EXCEEDED, message)


class Link(asyncio.Protocol):
    def __init__(self, work: socket.socket, on_cancel: Callable[[Cancel], None], on_loss: Callable[[], None]) -> None:
        self.loop = asyncio.new_event_loop()
        self._work = work
        self._on_cancel = on_cancel
        self._on_loss = on_loss
        self._sending = threading.Lock()
        self._buffer = bytearray()
        self._decode = msgpack.Decoder(messages.Control).decode
        self._tickets = itertools.count(1)
        self._answers: dict[int, asyncio.Future[Answer]] = {}
        self._acceptances: dict[int, Callable[[], object]] = {}
        self._received = 0

    def listen(self, control: socket.socket) -> None:
        self._control = control
        self.loop.run_until_complete(self.loop.create_unix_connection(lambda: self, sock=control))
        threading.Thread(target=self.loop.run_forever, name="link", daemon=True).start()

    def send(self, report: Report) -> None:
        """Send a report, from any thread. It blocks while the supervisor is behind, which bounds the backlog."""
        data = frames.frame(report)
        with self._sending:
            try:
                self._work.sendall(data)
            except ConnectionError:
                self._on_loss()

    def freeze(self, report: Callable[[int], Report]) -> None:
        """Send a report, made from the count of bytes received, and hold the loop up until any more come."""
        self.send(report(self._received))
        select.select([self._control], [], [])
        try:
            has_ended = not self._control.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            has_ended = True
        if has_ended:
            self._on_loss()

    @property
    def unanswered(self) -> Set[int]:
        return self._answers.keys()

    def new_ticket(self) -> int:
        return next(self._tickets)

    def skip_tickets(self, last: int) -> None:
        self._tickets = itertools.count(max(last + 1, next(self._tickets)))

    async def ask(
        self,
        request: Request,
        accepted: Callable[[], object] | None = None,
        timed_out: Callable[[], object] | None = None,
        *,
        ticket: int = 0,
        is_asked: bool = False,
    ) -> Answer:
        """Send a request and wait for its answer. One that `is_asked` was sent before the run was suspended.

        If this is cancelled it withdraws the request, and ends only when the supervisor has dealt with that.

        `timed_out` is asked then whether a timeout is the cause.
        An event that was taken all the same is returned in spite of the cancel, since no other wait can have it now.
        """
        ticket = ticket or next(self._tickets)
        answer: asyncio.Future[Answer] = self.loop.create_future()
        self._answers[ticket] = answer
        if accepted:
            self._acceptances[ticket] = accepted
        self.send(messages.Ask(ticket, messages.Rejoin() if is_asked else request))
        takes_event = isinstance(request, messages.TakeEvent)
        try:
            # The shield keeps an answer that comes between the cancel and its arrival here.
            return await (asyncio.shield(answer) if takes_event else answer)
        except asyncio.CancelledError:
            if ticket in self._answers:
                answer = self._answers[ticket] = self.loop.create_future()
                self.send(messages.Withdraw(ticket, bool(timed_out and timed_out())))
                await answer
            if takes_event and answer.result().values is not None:
                return answer.result()
            raise

    def tell(self, request: Request) -> int:
        """Send a request from any thread, and ignore its answer. Give its ticket."""
        ticket = next(self._tickets)
        self.send(messages.Ask(ticket, request))
        return ticket

    async def demand(self, request: Request) -> Answer:
        """Ask, and raise the failure if that is the answer."""
        answer = await self.ask(request)
        if answer.failure:
            raise answer.failure.as_error()
        return answer

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._received += len(data)
        for message in map(self._decode, frames.take_frames(self._buffer)):
            if isinstance(message, Answer):
                self._acceptances.pop(message.ticket, None)
                waiting = self._answers.pop(message.ticket, None)
                if waiting and not waiting.done():
                    waiting.set_result(message)
            elif isinstance(message, Accepted):
                self._acceptances.pop(message.ticket, lambda: None)()
            else:
                self._on_cancel(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_loss()

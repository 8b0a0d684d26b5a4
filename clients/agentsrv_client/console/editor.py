"""The line editor: its keys, history and toolbar."""

from collections.abc import Callable

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from agentsrv_client.cli.layout import as_text
from agentsrv_client.console.highlighting import STYLE, FexLexer
from agentsrv_client.console.splitting import split
from agentsrv_client.console.storage import private_file
from fexlang.passwords.tracing import passwords_alone


class DiscreetHistory(FileHistory):
    """A history that keeps a command which spells out a password until the console is left, but never on disk."""

    def store_string(self, string: str) -> None:
        if passwords_alone("", string).masked() == string:
            super().store_string(string)


def open_history(complain: Callable[[str], None]) -> History:
    try:
        return DiscreetHistory(private_file("history"))
    except OSError as error:
        complain(f"The history will not be kept: {error}")
        return InMemoryHistory()


def runs_on_enter(text: str) -> bool:
    waiting = split(text).waiting
    if waiting is None:
        return True
    if not waiting.optional or text.rpartition("\n")[2].strip():
        return False
    # An empty line ends a statement, and with it the command unless that stands in a request or a loop.
    outer = split(f"{text}\n-TYPE", final=True).waiting
    return outer is None or outer.optional


def with_hyphen(text: str) -> str:
    """Add the hyphen that a last line needs to go on with a statement, if that was not typed."""
    before, _, last = text.rpartition("\n")
    if not before.rpartition("\n")[2].strip() or last.lstrip()[:1] in ("", "-"):
        return text
    waiting = split(before).waiting
    return f"{before}\n- {last}" if waiting and waiting.hyphen else text


def make_editor(
    history: History, completer: Completer, toolbar: Callable[[], StyleAndTextTuples]
) -> PromptSession[str]:
    return PromptSession(
        multiline=True,
        lexer=FexLexer(),
        style=STYLE,
        completer=completer,
        complete_in_thread=True,
        history=history,
        auto_suggest=AutoSuggestFromHistory(),
        search_ignore_case=True,
        key_bindings=_keys(),
        bottom_toolbar=toolbar,
        prompt_continuation=_continuation,
        reserve_space_for_menu=6,
        enable_open_in_editor=True,
        enable_suspend=True,
        tempfile_suffix=".fex",
    )


def ask(question: str) -> str | None:
    """Ask the user a question, and keep the reply in no history. None for Ctrl-C or the end of input."""
    question = as_text(question)
    message = question + (" " if question.endswith(("?", ":")) else ": ")
    try:
        return PromptSession[str](style=STYLE).prompt([("class:prompt", message)])
    except (KeyboardInterrupt, EOFError):
        return None


def _continuation(width: int, line: int, wraps: int) -> StyleAndTextTuples:
    return [("class:continuation", ("" if wraps else f"{line + 1}| ").rjust(width))]


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=has_focus("DEFAULT_BUFFER"))
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
            return
        if (text := with_hyphen(buffer.text)) != buffer.text:
            buffer.document = Document(text)
        if runs_on_enter(text):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    @keys.add("c-o", filter=has_focus("DEFAULT_BUFFER"))
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    return keys

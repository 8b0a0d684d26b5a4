"""Completion at the console's prompt."""

from collections.abc import Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from agentsrv_client.cli.layout import as_text
from agentsrv_client.console.expecting import expected_at
from agentsrv_client.console.names import Names
from agentsrv_client.console.offers import offers_for


class FexCompleter(Completer):
    def __init__(self, names: Names) -> None:
        self.names = names

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        word, expected = expected_at(document.text_before_cursor)
        for source in expected.sources:
            self.names.ask_for_fields(source)
        # Unasked, a menu opens only on a word that has been begun.
        if not (word or complete_event.completion_requested):
            return
        typed, is_asked = document.text_before_cursor, complete_event.completion_requested
        if "command" in expected.kinds:
            expected = expected._replace(keywords=("help", "exit"))
        for offer in offers_for(word, expected, self.names, typed, is_asked=is_asked):
            yield Completion(offer.name, -len(word), display_meta=as_text(offer.note))

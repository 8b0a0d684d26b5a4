"""Matches a right text several times as fast as textX does, by textX's own rules and into its own classes.

Arpeggio raises an exception for each alternative that fails, and notes what was expected there. Only a wrong text
needs that. So this gives up on whatever it cannot match, and textX then reads the text and explains the fault.
A test holds the two to the same objects.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import arpeggio
from textx.const import MULT_ONEORMORE, MULT_ZEROORMORE, RULE_ABSTRACT, RULE_MATCH
from textx.lang import BASE_TYPE_NAMES

Node = tuple[Any, int, int, Any]
"""A rule, the start and end of what it matched, and either that text or a list of nodes."""
Matcher = Callable[[str, int, list[Node]], int]
"""Adds the nodes that it matches at a position, and gives the next token's position. It adds none if it fails."""

_FAILED = -1


class _UnsureError(Exception):
    """The text has come to a corner of textX that is not copied here."""


class QuickParser:
    def __init__(self, metamodel: Any, blanks: str) -> None:
        self.metamodel = metamodel
        self._blanks = blanks
        self._matchers: dict[int, Matcher] = {}
        self._top = self._matcher(metamodel._parser_blueprint.parser_model.nodes[0])

    def model(self, text: str) -> Any:
        """Give the object that textX would make of the text. None if only textX can tell."""
        nodes: list[Node] = []
        try:
            start = len(text) - len(text.lstrip(self._blanks))
            return _value(nodes[0], None) if self._top(text, start, nodes) == len(text) and nodes else None
        except (_UnsureError, RecursionError):
            return None

    def _matcher(self, rule: Any) -> Matcher:
        if id(rule) not in self._matchers:
            has_option = any(getattr(rule, option, None) is not None for option in ("skipws", "ws"))
            if has_option or rule.suppress or getattr(rule, "eolterm", False) or rule.rule_name in BASE_TYPE_NAMES:
                raise NotImplementedError(f"the rule {rule.rule_name} uses a part of textX that is not copied here")
            # A rule may lead back to itself.
            self._matchers[id(rule)] = lambda text, position, nodes: self._matchers[id(rule)](text, position, nodes)
            if isinstance(rule, arpeggio.Match):
                self._matchers[id(rule)] = _token(rule, self._blanks)
            else:
                matcher = self._compound(rule, [self._matcher(each) for each in rule.nodes])
                self._matchers[id(rule)] = _named(rule, matcher) if rule.root else matcher
        return self._matchers[id(rule)]

    def _compound(self, rule: Any, parts: list[Matcher]) -> Matcher:
        match type(rule):
            case arpeggio.Sequence:
                return _sequence(parts) if parts[1:] else parts[0]
            case arpeggio.OrderedChoice:
                return _choice(parts)
            case arpeggio.Optional:
                return _optional(parts[0])
            case arpeggio.ZeroOrMore | arpeggio.OneOrMore:
                separator = self._matcher(rule.sep) if rule.sep else None
                return _repeated(parts[0], separator, may_be_none=type(rule) is arpeggio.ZeroOrMore)
            case arpeggio.And | arpeggio.Not:
                return _looking_ahead(_sequence(parts), wanted=type(rule) is arpeggio.And)
        raise NotImplementedError(f"a grammar has a {type(rule).__name__}")


def _token(rule: Any, blanks: str) -> Matcher:
    is_literal = isinstance(rule, arpeggio.StrMatch)
    match = (re.compile(re.escape(rule.to_match), re.IGNORECASE | re.ASCII) if is_literal else rule.regex).match
    skip: Any = re.compile(f"[{blanks}]*").match

    def token(text: str, position: int, nodes: list[Node]) -> int:
        found = match(text, position)
        if found is None:
            return _FAILED
        if (end := found.end()) > position:
            nodes.append((rule, position, end, rule.to_match if is_literal else found[0]))
        following: int = skip(text, end).end()
        return following

    return token


def _named(rule: Any, matcher: Matcher) -> Matcher:
    def named(text: str, position: int, nodes: list[Node]) -> int:
        inner: list[Node] = []
        position = matcher(text, position, inner)
        if inner:
            nodes.append((rule, inner[0][1], inner[-1][2], inner))
        return position

    return named


def _sequence(parts: list[Matcher]) -> Matcher:
    def sequence(text: str, position: int, nodes: list[Node]) -> int:
        count = len(nodes)
        for part in parts:
            if (position := part(text, position, nodes)) < 0:
                del nodes[count:]
                break
        return position

    return sequence


def _choice(parts: list[Matcher]) -> Matcher:
    def choice(text: str, position: int, nodes: list[Node]) -> int:
        for part in parts:
            if (end := part(text, position, nodes)) > position:
                return end
            if end == position:  # Arpeggio takes only some empty matches for an alternative
                raise _UnsureError
        return _FAILED

    return choice


def _optional(part: Matcher) -> Matcher:
    return lambda text, position, nodes: max(part(text, position, nodes), position)


def _repeated(part: Matcher, separator: Matcher | None, *, may_be_none: bool) -> Matcher:
    def repeated(text: str, position: int, nodes: list[Node]) -> int:
        start = following = position
        while following >= 0 and (end := part(text, following, nodes)) >= 0:
            if end == following:
                raise _UnsureError
            position = end
            following = separator(text, end, nodes) if separator else end  # Arpeggio too keeps a last one's node
        return position if may_be_none or position > start else _FAILED

    return repeated


def _looking_ahead(part: Matcher, *, wanted: bool) -> Matcher:
    return lambda text, position, nodes: position if (part(text, position, []) >= 0) == wanted else _FAILED


def _value(node: Node, parent: Any) -> Any:
    rule, start, end, content = node
    if type(content) is str:
        return content
    kind = rule._tx_class
    if kind._tx_type == RULE_MATCH:
        return _text(node)
    if kind._tx_type == RULE_ABSTRACT:
        inner = content[0] if len(content) == 1 else next((each for each in content if type(each[3]) is list), None)
        return _value(inner, parent) if inner else _text(node)
    made = kind.__new__(kind)
    values = made.__dict__
    singles, lists = _attributes(kind)
    values.update(singles)
    for name in lists:
        values[name] = []
    values["_tx_position"], values["_tx_position_end"] = start, end
    for assignment, _, _, assigned in content:
        if assignment.rule_name.startswith("__asgn"):
            _assign(made, assignment, assigned)
    if parent is not None:
        made.parent = parent
    return made


@cache
def _attributes(kind: Any) -> tuple[dict[str, bool | None], list[str]]:
    """A class's attributes with their first values, and the names of those that are lists."""
    singles = {name: False if each.bool_assignment else None for name, each in kind._tx_attrs.items()}
    return singles, [name for name, each in kind._tx_attrs.items() if each.mult in (MULT_ZEROORMORE, MULT_ONEORMORE)]


def _assign(made: Any, assignment: Any, nodes: list[Node]) -> None:
    name, values = assignment._attr_name, made.__dict__
    if assignment.rule_name == "__asgn_optional":
        values[name] = True
    elif type(values[name]) is list:
        values[name] += [_value(each, made) for each in nodes if each[0].rule_name != "sep"]
    elif values[name] or assignment.rule_name != "__asgn_plain":
        raise _UnsureError
    else:
        values[name] = _value(nodes[0], made)


def _text(node: Node) -> str:
    content = node[3]
    return content if type(content) is str else "".join(map(_text, content))

"""Decides whether a parallel step's rows may be sent to the supervisor before their turn."""

from agentsrv.flow.totals import changes_state
from fexlang import nodes
from fexlang.flows.nodes import RunProcedure, Step
from fexlang.references import Variable
from fexlang.system_names import is_system_name

_CONSTANTS = (nodes.Number, nodes.Name, nodes.DateTime, nodes.Missing)
_OPERATIONS = (nodes.Group, nodes.Negative, nodes.Binary, nodes.If)
_CONDITIONS = (nodes.Compare, nodes.Between, nodes.IsMissing, nodes.Not, nodes.Logic)


def may_be_sent_ahead(step: Step, is_resume: bool) -> bool:
    """Whether a row's call is the same whenever it is worked out, and only a failure can make it unwanted."""
    action = step.action
    if not isinstance(action, RunProcedure) or action.stored:
        return False
    if is_resume and changes_state(step):  # the flow may refuse what a row returns, after the row has succeeded
        return False
    # These are looked up or checked, so one that differs from row to row could fail before its turn.
    limits = step.timeout, step.retries, step.delay
    checked = nodes.walk((action.name, action.queue, *limits))
    if any(isinstance(node, Variable) and not node.name.startswith("&&") for node in checked):
        return False
    parts = list(nodes.walk((action, *limits)))
    read = {"&&KILL_RPC", *action.using, *(node.name for node in parts if isinstance(node, Variable))}
    returned = {name.upper() for name in (*action.returning_globals, *action.returning_holds)}
    return returned.isdisjoint(map(str.upper, read)) and all(map(_needs_only_named_variables, parts))


def _needs_only_named_variables(node: nodes.Expression) -> bool:
    """Whether a node reads no clock, file or variable of another name. Any function might."""
    match node:
        case Variable():
            return not (node.indexes or node.suffix or is_system_name(node.name))
        case nodes.Text():
            return not node.text.endswith(".LENGTH")  # as in 'A&NAME.LENGTH'
        case nodes.Decode():
            return node.file is None
    return isinstance(node, _CONSTANTS + _OPERATIONS + _CONDITIONS)

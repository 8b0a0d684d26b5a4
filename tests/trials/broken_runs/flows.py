"""Generates a flow: procedures that call each other in every way, with pieces of work in between.

Every agent keeps a total in `&&TOTAL` and rows in the HOLD file `gathered`. Its stored procedures add to both, children
hand theirs back, and `main` writes them to files at its end.
"""

from dataclasses import replace

from tests.databases import ENGINES
from tests.trials.broken_runs.cases import OTHER_SCHEMA, Case, Scope
from tests.trials.broken_runs.targets import FORMS, TABLES
from tests.trials.broken_runs.work import some_work

FEATURES = (
    "child step",
    "stored step",
    "SET step",
    "nested flow",
    "iteration",
    "PARALLEL",
    "KEEP GOING",
    "RETRY",
    "RETURNING",
    "EX",
    "CMASAP",
    "staging",
    "transaction",
    "other schema",
    "temporary table",
)

_PIECES = 9
"""About how many pieces of work a run does."""
_DEEPEST = 3
_NEW_AGENT = "-SET &&TOTAL = 0;\nWORK TABLE gathered\nID/I11,PART/I11,QTY/I11\n0,0,0\nEND\n"
_REPORT = """\
FILEDEF variables DISK data/variables.txt
FILEDEF copied DISK data/gathered.txt
TABLE FILE gathered
PRINT *
ON TABLE HOLD AS copied FORMAT CSV
END
-RUN
-WRITE variables &&TOTAL
"""


def generate(seed, engine, left_out=()):
    case = Case(seed, engine, frozenset(left_out))
    case.add_target("source", "csv", rows=[(11, 1, 4), (12, 1, 5)])
    case.add_target("source_table", "unkeyed", rows=[(11, 1, 4), (12, 1, 5)])
    case.files["procedures/numbers.csv"] = "NUMBER\n1\n2\n3\n"
    text = _body(case, Scope(), _PIECES, is_new_agent=True)
    case.procedures["main.fex"] = f"-SET &K = 1;\n{text}{_REPORT}{case.gate('main')}"
    return case


def _procedure(case, caller, pieces, *, is_new_agent):
    """Add a procedure in which each run does about so many pieces of work, and give its name."""
    name = f"p{case.number()}"
    scope = replace(caller, procedure=name, depth=caller.depth + 1)
    case.procedures[f"{name}.fex"] = _body(case, scope, pieces, is_new_agent=is_new_agent) + case.gate(name)
    return name


def _body(case, scope, pieces, *, is_new_agent):
    opening = closing = ""
    if is_new_agent:
        scope, opening = _new_agent(case, scope)
    if pieces > 2 and scope.runs_once and not scope.staging and case.has("staging", 0.25):
        scope, emptying, closing = _staging(case, scope)
        opening += emptying
    if scope.depth == 0 or (pieces > 1 and scope.depth < _DEEPEST and case.has("nested flow", 0.5)):
        above, below = (case.random.randint(0, min(pieces // 3, 2)) for _ in range(2))
        middle = _lines(case, scope, above) + _block(case, scope, pieces - above - below) + _lines(case, scope, below)
    else:
        middle = _lines(case, scope, pieces)
    return opening + middle + closing


def _new_agent(case, scope):
    """Its scope and its first lines, which may set up its database session."""
    engine, text = ENGINES[case.engine], _NEW_AGENT
    if case.engine != "sqlite" and case.has("other schema", 0.08):
        statement = "SET search_path =" if case.engine == "postgresql" else "USE"
        text += f"SQL {engine}\n{statement} {OTHER_SCHEMA};\nEND\n"
    scope = replace(scope, has_temporary_table=case.has("temporary table", 0.05))
    if scope.has_temporary_table:
        text += f"SQL {engine}\nCREATE TEMPORARY TABLE kept AS SELECT 7 AS n;\nEND\n"
    if scope.runs_once and case.has("transaction", 0.12):
        text += f"ENGINE {engine} SET AUTOCOMMIT ON FIN\n"
        scope = replace(scope, transaction=f"_{scope.procedure}", staging=None)
    return scope, text


def _staging(case, scope):
    """A scope with a staging target, the lines that empty it, and those that pass its rows on."""
    target = case.add_target(f"staging{case.number()}", case.random.choice(FORMS), rows=[(1, 1, 1)])
    kept = case.add_target(f"{target.name}_kept", case.random.choice(TABLES))
    sql = "SQL" if target.path else case.random.choice(["SQL", f"SQL {ENGINES[case.engine]}"])
    emptying = f"{case.gate(scope.procedure, target.name)}{sql} DELETE FROM {target.name};\nEND\n"
    passing = f"TABLE FILE {target.name}\nPRINT *\nON TABLE LOAD {kept.name} APPEND\nEND\n"
    return replace(scope, staging=target), emptying, case.gate(scope.procedure, kept.name) + passing


def _lines(case, scope, pieces):
    text = ""
    while pieces > 0:
        share = case.random.randint(1, pieces)
        if scope.depth < _DEEPEST and case.has("EX", 0.1):
            text += f"EX {_procedure(case, scope, share, is_new_agent=False)} K=&K\n"
        elif scope.depth < _DEEPEST and not scope.transaction and case.has("CMASAP", 0.12):
            text += _cmasap(case, scope, share)
        else:
            text, share = text + some_work(case, scope), 1
        pieces -= share
    return text


def _cmasap(case, scope, pieces):
    # Nothing waits for a child with no CMWAIT before the staging target is read.
    way = case.random.choice(["wait", "CMWAIT", "leave"])
    name = _procedure(case, replace(scope, staging=None) if way == "leave" else scope, pieces, is_new_agent=True)
    call = f'EX CMASAP REQ_NAME={name}, PARMS="K=&K"'
    if way == "wait":
        return f"{call}, CM_ASYNC=OFF\n"
    return f"{call}\n{case.gate(scope.procedure)}EX CMWAIT\n" if way == "CMWAIT" else f"{call}\n"


def _block(case, scope, pieces):
    above, steps, below, names = "", "", "", []
    while pieces > 0:
        name, share = f"s{case.number()}", case.random.randint(1, min(pieces, 6))
        if case.has("SET step", 0.08):
            total = f"&&{name.upper()}"
            above += f"-SET {total} = 0;\n"
            action = f"SET {total} = {total} + &NUMBER FOR EACH NUMBER FROM 1 TO 3"
            below += f"-SET &&TOTAL = &&TOTAL + {total};\n"
        else:
            action, collecting = _call(case, scope, name, share)
            below, pieces = below + collecting, pieces - share
        if earlier := case.random.sample(names, case.random.randint(0, min(len(names), 2))):
            action += f" AFTER {', '.join(earlier)}"
        steps += f"  STEP {name} {action}\n"
        names.append(name)
    return f"{above}{case.gate(scope.procedure)}PROCESS FLOW\n{steps}END\n-RUN\n{below}"


def _call(case, scope, step, pieces):
    """A step's action and clauses, and the lines below the block that collect what it hands back."""
    # A child would wait for the locks of its parent's transaction.
    is_child = not scope.transaction and case.has("child step", 0.55)
    clauses, rows = "WITH K = &K", 1
    if pieces > 1 and len(scope.keys) <= 3 and case.has("iteration", 0.5):
        rows = case.random.randint(2, min(pieces, 3))
        clauses = _iteration(case, rows, is_child)
        scope = replace(scope, keys=tuple(key * 10 + row for key in scope.keys for row in range(1, rows + 1)))
    if case.has("RETRY", 0.35):
        clauses += f" RETRY {case.random.randint(1, 2)}"
    name = _procedure(case, scope, pieces // rows, is_new_agent=is_child)
    if not is_child:
        case.used.add("stored step")
        return f"EX {name} {clauses}", ""
    if not case.has("RETURNING", 0.7):
        return f"RUN {name} {clauses}", ""
    if rows > 1:
        summing = f"TABLE FILE {step}_rows\nSUM SUBTOTAL\nON TABLE HOLD AS summed\nEND\n-RUN\n"
        collecting = f"{summing}-READFILE summed\n-CLOSE summed\n-SET &&TOTAL = &&TOTAL + &SUBTOTAL;\n"
        return f"RUN {name} {clauses} RETURNING &&TOTAL AS &&SUBTOTAL RESULTS {step}_rows", collecting
    total = f"&&{step.upper()}"
    collecting = (
        f"-SET &&TOTAL = &&TOTAL + {total};\nTABLE FILE {step}_rows\nPRINT *\nON TABLE LOAD gathered APPEND\nEND\n"
    )
    return f"RUN {name} {clauses} RETURNING &&TOTAL AS {total}, HOLD gathered AS {step}_rows", collecting


def _iteration(case, rows, is_child):
    clauses = case.random.choice(
        [
            f"WITH K = &K * 10 + &NUMBER FOR EACH NUMBER FROM 1 TO {rows}",
            f"WITH K = &K * 10 + &NUMBER FOR EACH ROW IN numbers WHERE NUMBER LE {rows}",
            f"WITH K = &K * 10 + &ITEM FOR EACH ITEM IN '{', '.join('123'[:rows])}'",
        ]
    )
    if is_child and case.has("PARALLEL", 0.6):
        clauses += " PARALLEL 2"
    if case.has("KEEP GOING", 0.4):
        clauses += " KEEP GOING"
    return clauses

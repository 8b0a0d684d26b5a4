"""The kinds of work that generated procedures do.

Pieces of work give the same result in any order. Each adds rows, adds to totals, or changes only rows that are its own:
those of its `&PART`, or of a target that nothing else writes. Shell lines, `-WRITE` and SQL for a database run again
with their step, so here they only do what can be repeated.
"""

from tests.databases import ENGINES
from tests.trials.broken_runs.cases import RUN_MARK
from tests.trials.broken_runs.targets import COLUMNS, FORMS, TABLES, as_csv, master

KINDS = {}
COUNT_ROWS = "-RUN\n-SET &&TOTAL = &&TOTAL + &INPUT + 10 * &CHNGD;\n"
_TOTALS = [(slot, 0, 100) for slot in (1, 2, 3)]
_SORTCL_FIELDS = "".join(
    f'  /FIELD=({name}, TYPE=NUMERIC, PRECISION=0, POSITION={place}, SEPARATOR=",")\n'
    for place, name in enumerate(COLUMNS, 1)
)


def kind(weight=1, applies=lambda scope: True):
    def register(function):
        KINDS[function.__name__] = (function, weight, applies)
        return function

    return register


def some_work(case, scope):
    """The text of a piece of work of a random kind."""
    weights = {
        name: weight for name, (_, weight, applies) in KINDS.items() if applies(scope) and name not in case.left_out
    }
    [name] = case.random.choices([*weights], weights.values())
    case.used.add(name)
    piece = Piece(case, scope)
    return f"-* {name}\n-SET &PART = {piece.number * 1000} + &K;\n{KINDS[name][0](piece)}"


class Piece:
    """Chooses the rows and the targets of one piece of work."""

    def __init__(self, case, scope):
        self.case, self.scope, self.random = case, scope, case.random
        self.number = case.number()
        self.parts = [self.number * 1000 + key for key in scope.keys]
        self.sql = f"SQL {ENGINES[case.engine]}"
        self.source = self.random.choice(["source", "source", "source_table"])
        for part in self.parts:
            rows = [(part * 10 + n, part, self.random.randint(1, 9)) for n in range(1, self.random.randint(2, 4))]
            case.targets["source"].rows += rows
            case.targets["source_table"].rows += rows

    def gate(self, target=None):
        return self.case.gate(self.scope.procedure, target)

    def request(self, ending, part="&PART"):
        return f"TABLE FILE {self.source}\nPRINT ID PART QTY\nWHERE PART EQ {part}\nON TABLE {ending}\nEND\n"

    def load(self, name, mode):
        return self.gate(name) + self.request(f"LOAD {name} {mode}")

    def shared(self, forms=FORMS, role="facts", **options):
        """A target that other pieces write too. A transaction has its own, or two might wait for each other."""
        form = self.random.choice(forms)
        return self.case.add_target(f"{role}_{form}{self.scope.transaction}", form, **options)

    def to_add_to(self, forms=FORMS):
        staging = self.scope.staging
        return staging if staging and staging.form in forms and self.random.random() < 0.7 else self.shared(forms)

    def with_old_rows(self, forms=FORMS):
        """A shared target in which the piece's parts have rows already."""
        target = self.shared(forms)
        target.rows += [row for part in self.parts for row in _old_rows(part)]
        return target

    def totals(self):
        return self.shared(role="totals", rows=_TOTALS, is_computed=True).name

    def own(self, forms=FORMS, more_values=(), **options):
        """The name of a target for each key, and their form."""
        form = self.random.choice(forms)
        for key, part in zip(self.scope.keys, self.parts, strict=True):
            rows = [(*row, *more_values) for row in _old_rows(part)]
            self.case.add_target(f"own{self.number}_{key}", form, rows=rows, **options)
        return f"own{self.number}_&K", form

    def append_to_file(self, name):
        filedef = f"FILEDEF out{self.number} DISK data/{name}.csv (APPEND\n"
        return self.gate(name) + filedef + self.request(f"HOLD AS out{self.number} FORMAT CSV")


def _old_rows(part):
    return [(part * 10, part, 50), (part * 10 + 1, part, 60)]


# Appends


@kind(weight=4)
def append(piece):
    return piece.load(piece.to_add_to().name, "APPEND") + COUNT_ROWS


@kind()
def append_equal_rows(piece):
    """Rows that the target has already, and that other pieces add too."""
    target = piece.shared(("unkeyed", "csv"))
    rows = [row for row in piece.case.targets["source"].rows if row[1] == 1]
    target.rows += [row for row in rows if row not in target.rows]
    return piece.gate(target.name) + piece.request(f"LOAD {target.name} APPEND", part=1)


@kind(weight=2)
def insert(piece):
    name = piece.to_add_to().name
    rows = piece.random.choice([f"SELECT * FROM {piece.source} WHERE PART = &PART", "VALUES (&PART|1, &PART, 7)"])
    return f"{piece.gate(name)}SQL INSERT INTO {name} {rows};\nEND\n"


@kind()
def modify_include(piece):
    name = piece.to_add_to().name
    rules = "FREEFORM ID PART QTY\nMATCH ID\n  ON MATCH REJECT\n  ON NOMATCH INCLUDE\n"
    return f"{piece.gate(name)}MODIFY FILE {name}\n{rules}DATA\n&PART|1,&PART,3,$\n&PART|2,&PART,4,$\nEND\n{COUNT_ROWS}"


@kind(weight=2)
def request_into_append_file(piece):
    return piece.append_to_file(piece.to_add_to(["csv"]).name)


@kind()
def sortcl_append(piece):
    target = piece.to_add_to(["csv", *TABLES])
    output = f"../{target.path}" if target.path else f'"{target.name};DSN=db;"'
    piece.case.procedures[f"sort{piece.number}.scl"] = (
        f"/INFILE=../data/source.csv\n  /INSKIP=1\n{_SORTCL_FIELDS}  /INCLUDE WHERE PART == $PART\n"
        f"/SORT\n  /KEY=ID\n/OUTFILE={output}\n  /APPEND\n{_SORTCL_FIELDS}"
    )
    return f"{piece.gate(target.name)}EX sort{piece.number}.scl PART=&PART\n"


# Totals in tables and files


@kind(weight=2)
def merge_into_totals(piece):
    name = piece.totals()
    rules = "MATCHING TRG.ID EQ SRC.ID - SRC.PART * 10;\nWHEN MATCHED UPDATE QTY = TRG.QTY + SRC.QTY;"
    return piece.gate(name) + piece.request(f"MERGE INTO FILE {name}\n{rules}") + COUNT_ROWS


@kind()
def modify_totals(piece):
    name = piece.totals()
    rules = "FREEFORM ID QTY\nMATCH ID\n  ON MATCH COMPUTE QTY = D.QTY + QTY;\n  ON MATCH UPDATE QTY\n"
    return f"{piece.gate(name)}MODIFY FILE {name}\n{rules}DATA\n1,&PART,$\n3,2,$\nEND\n{COUNT_ROWS}"


@kind(weight=2)
def update(piece):
    name, value = piece.totals(), piece.random.choice(["QTY + &PART", "QTY + ID * &PART"])
    count = "-SET &&TOTAL = &&TOTAL + &RECORDS;\n"
    return f"{piece.gate(name)}SQL UPDATE {name} SET QTY = {value} WHERE ID < 3;\nEND\n-RUN\n{count}"


@kind()
def load_from_own_target(piece):
    name, _ = piece.own(("unkeyed", "csv", "parquet"), is_computed=True)
    request = f"TABLE FILE {name}\nPRINT ID PART COMPUTE MORE/I11 = QTY * 2 + 1; AS QTY\n"
    if piece.random.random() < 0.5:
        request += f"ON TABLE HOLD AS held{piece.number}\nEND\n{piece.gate()}TABLE FILE held{piece.number}\nPRINT *\n"
    mode = piece.random.choice(["APPEND", "REPLACE", "MERGE KEY ID"])
    return f"{piece.gate(name)}{request}ON TABLE LOAD {name} {mode}\nEND\n"


# Loads that can be done again


@kind()
def replace(piece):
    return piece.load(piece.own()[0], "REPLACE")


@kind()
def replace_where(piece):
    return piece.load(piece.with_old_rows().name, "REPLACE WHERE (PART EQ &PART)")


@kind()
def merge(piece):
    return piece.load(piece.with_old_rows().name, "MERGE KEY ID")


@kind()
def history(piece):
    name, _ = piece.own(["history"], ("2026-01-01", "9999-12-31", 1))
    closing = piece.random.choice(["", " WHEN ABSENT CLOSE"])
    return piece.load(name, f"IN db HISTORY KEY ID AS OF '2026-03-02'{closing}")


# Delete, then append


@kind(weight=2)
def truncate_and_load(piece):
    name, _ = piece.own()
    emptying = piece.random.choice(["TRUNCATE TABLE", "DELETE FROM"])
    return f"{piece.gate(name)}SQL {emptying} {name};\nEND\n{piece.load(name, 'APPEND')}"


@kind(weight=2)
def delete_and_append(piece):
    target = piece.with_old_rows()
    sql = "SQL" if target.path else piece.random.choice(["SQL", piece.sql])
    delete = f"{sql} DELETE FROM {target.name} WHERE part = &PART;\nEND\n"
    return piece.gate(target.name) + delete + piece.load(target.name, "APPEND")


@kind()
def remove_and_append(piece):
    name, _ = piece.own(["csv"])
    return f"{piece.gate(name)}-UNIX rm -f data/{name}.csv\n{piece.append_to_file(name)}"


@kind()
def shell_line(piece):
    """It deletes nothing, which the product cannot know."""
    return f"{piece.gate()}-UNIX true\n"


# The agent's state


@kind(weight=2)
def add_to_global(piece):
    return f"{piece.gate()}-SET &&TOTAL = &&TOTAL + &PART;\n"


@kind(weight=2)
def add_to_hold_file(piece):
    return piece.gate() + piece.request("LOAD gathered APPEND")


@kind(weight=15, applies=lambda scope: scope.has_temporary_table)
def read_temporary_table(piece):
    query = f"{piece.sql} SELECT n FROM kept;\nTABLE\nON TABLE HOLD AS fetched\nEND\n-RUN\n"
    return f"{piece.gate()}{query}-READFILE fetched\n-CLOSE fetched\n-SET &&TOTAL = &&TOTAL + &N;\n"


# Listeners


@kind(weight=2, applies=lambda scope: scope.runs_once)
def listen_and_load(piece):
    name = piece.to_add_to().name
    mode = piece.random.choice(["APPEND", "APPEND", "MERGE KEY ID"])
    return f"{piece.gate(name)}TABLE FILE {_listener(piece)}\nPRINT *\nON TABLE LOAD {name} {mode}\nEND\n"


@kind(applies=lambda scope: scope.runs_once)
def listen_hold_and_load(piece):
    name, held = piece.to_add_to().name, f"held{piece.number}"
    hold = f"{piece.gate()}TABLE FILE {_listener(piece)}\nPRINT *\nON TABLE HOLD AS {held}\nEND\n"
    return f"{hold}{piece.gate(name)}TABLE FILE {held}\nPRINT *\nON TABLE LOAD {name} APPEND\nEND\n"


def _listener(piece):
    case, [part], name = piece.case, piece.parts, f"inbox{piece.number}"
    folder = f"inboxes/{RUN_MARK}/{name}"
    discard = piece.random.choice(["KEEP", "DELETE", f"ARCHIVE, ARCHIVE={folder}_done"])
    pickup = piece.random.choice(["TRIGGER", "IMMEDIATE"])
    case.procedures[f"{name}.acx"] = (
        f"SEGNAME={name}, DELIMITER=',', HEADER=YES, DATA_ORIGIN=LISTENER, DIRECTORY={folder},\n"
        f"  EXTENSION=csv, PICKUP={pickup}, POLLING=1, TIMEOUT=0, DISCARD={discard}, $\n"
    )
    case.files[f"procedures/{name}.mas"] = master(name, "DFIX")
    for number in range(piece.random.randint(1, 3)):
        case.files[f"{folder}/{number}.csv"] = as_csv([(part * 10 + number * 2 + n, part, 5) for n in (0, 1)])
        if pickup == "TRIGGER":
            case.files[f"{folder}/{number}.csv.trg"] = ""
    case.listeners.append(name)
    return name

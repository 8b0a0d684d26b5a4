"""Binary files with segments, by their copybooks; and the binary records that we write."""

import csv
import random
import struct
from decimal import Decimal

import pytest

from agentsrv.data.connectors.segments.source import SegmentSource

COPYBOOK = """\
000100* A boat, with its catches.                                       00000001
000200 01  BOAT.                                                        00000002
           05  BOAT-NAME      PIC X(4) VALUE 'a. b'.
\t\t\t\t\t\t\t\t05  FILLER         PIC XX.
           05  DUES           PIC S9(5)V99 COMP-3.
           05  CREW           PIC S9(3) OCCURS 2 TIMES INDEXED BY C-X.
           05  TRIPS          PIC 9(4) USAGE IS COMPUTATIONAL.
               88  IN-PORT    VALUES 0 THRU 1.
           05  TRIP OCCURS 0 TO 3 TIMES DEPENDING ON TRIPS.
               10  NETS       PIC 9.
               10  NET        PIC S9(7)V9 BINARY
                              OCCURS 0 TO 4 DEPENDING NETS.
           05  DEPTH          PIC S99 SIGN TRAILING SEPARATE.
"""


def packed(number, size):
    return bytes.fromhex(f"{abs(number):0{2 * size - 1}}" + "cd"[number < 0])


def zoned(number, size):
    digits = f"{abs(number):0{size}}".encode("cp037")
    return digits[:-1] + bytes([digits[-1] & 15 | (0xD0 if number < 0 else 0xC0)])


def described(content):
    return struct.pack(">HH", len(content) + 4, 0) + content


def boat(chance):
    name, dues, depth = chance.choice(["Ør", "Måke", "Ek"]), chance.randint(-9999999, 9999999), chance.randint(-99, 99)
    crew = [chance.randint(-999, 999) for _ in range(2)]
    trips = [[chance.randint(-(10**7), 10**7) for _ in range(chance.randrange(5))] for _ in range(chance.randrange(4))]
    parts = [name.ljust(6).encode("cp037"), packed(dues, 4), *(zoned(each, 3) for each in crew)]
    parts.append(struct.pack(">H", len(trips)))
    parts += [str(len(nets)).encode("cp037") + struct.pack(f">{len(nets)}i", *nets) for nets in trips]
    parts.append(f"{abs(depth):02}{'+-'[depth < 0]}".encode("cp037"))
    return b"".join(parts), (name, dues, crew, trips, depth)


def run(project, content, options, *requests, copybook=COPYBOOK):
    project.write({"b.cpy": copybook})
    (project.root / "b.dat").write_bytes(content)
    tables = "".join(f"TABLE FILE b\n{each}\nON TABLE PCHOLD FORMAT COM\nEND\n" for each in requests)
    return project.run(f"CREATE SYNONYM b FOR 'b.dat' COPYBOOK 'b.cpy' {options}\n{tables}")


def rows(ran):
    return [[each if each[0].isalpha() else Decimal(each) for each in row] for row in csv.reader(ran.lines)]


FRAMINGS = {
    "F": lambda records: b"".join(each.ljust(72, b"\0") for each in records),
    "V": lambda records: b"".join(map(described, records)),
    "VB": lambda records: b"".join(
        described(b"".join(map(described, records[at : at + 7]))) for at in range(0, len(records), 7)
    ),
}


@pytest.mark.parametrize(("framing", "count"), [("F", 20_000), ("V", 200), ("VB", 200)])
def test_random_records_give_the_values_that_were_written(project, framing, count):
    chance = random.Random(framing)
    records, boats = zip(*(boat(chance) for _ in range(count)), strict=True)
    requests = ["PRINT BOAT_NAME DUES DEPTH", "PRINT DUES CREW CREW_ORDER", "PRINT DEPTH TRIP_ORDER NET"]
    ran = run(project, FRAMINGS[framing](records), f"CODEPAGE 37 RECFM {framing}", *requests)
    expected = [[name, Decimal(dues) / 100, depth] for name, dues, _, _, depth in boats]
    expected += [[Decimal(dues) / 100, each, at] for _, dues, crew, _, _ in boats for at, each in enumerate(crew, 1)]
    for *_, trips, depth in boats:
        expected += [[depth, at, Decimal(net) / 10] for at, nets in enumerate(trips, 1) for net in nets]
    assert rows(ran) == expected, ran.stderr


NETS = """FILE=N, SUFFIX=FIX, DATASET=n.txt, $
SEGNAME=BOAT, $
FIELD=NAME,,A2,A2, MISSING=ON, $
FIELD=DUES,,P5.1,Z2, MISSING=ON, $
FIELD=TRIPS,,I1,A1, $
SEGNAME=TRIP, PARENT=BOAT, OCCURS=TRIPS, $
FIELD=NETS,,I1,A1, $
FIELD=NTH,ORDER,I2,I4, $
SEGNAME=NET, PARENT=TRIP, OCCURS=NETS, $
FIELD=KG,,I5,A1, $
"""


@pytest.mark.parametrize("text", ["Ør121213\n.   2013\nEk3K0\nBo0731122315\n", "Ek3K0\n", "Ek3K10\n"])
def test_one_scan_of_a_path_gives_what_a_join_gives(desk, tmp_path, monkeypatch, text):
    (tmp_path / "n.mas").write_text(NETS)
    (tmp_path / "n.txt").write_text(text)
    tests = ["KG GT 0", "DUES IS MISSING", "DUES GT 1", "NAME IS MISSING", "NAME IN ('Ør', 'Bo')", "NTH EQ 2"]
    verbs = ["PRINT NAME DUES NTH KG", "SUM DUES NETS KG CNT.NAME BY NAME", "PRINT NAME NETS"]
    requests = "".join(
        f"TABLE FILE n\n{verb}\nWHERE {test}\nON TABLE PCHOLD FORMAT CSV\nEND\n" for verb in verbs for test in tests
    )
    at_once = desk.run(requests)
    monkeypatch.setattr(SegmentSource, "select_path", lambda *_: None)
    assert at_once == desk.run(requests)


def test_children_follow_their_parents_through_a_long_file(project):
    master = "FILE=L, SUFFIX=FIX, DATASET=l.txt, $\nSEGNAME=H, $\nFIELD=RECTYPE,H,A1,A1,$\nFIELD=ID,,I1,A1,$\n"
    master += "SEGNAME=D, $\nFIELD=RECTYPE,D,A1,A1,$\nFIELD=N,,I9,A1,$\nFIELD=,,A1,A900,$\n"
    project.write({"l.mas": master, "l.txt": "".join(f"H{each}\n" + f"D{each}\n" * 30_000 for each in (1, 2))})
    ran = project.run("TABLE FILE l\nSUM N BY ID\nON TABLE PCHOLD FORMAT COM\nEND\n")
    assert ran.lines == ["1,30000", "2,60000"], ran.stderr


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda record: record[:7] + b"\x1a" + record[8:], "DUES: the bytes"),
        (lambda record: record[:10] + b"\xe7" + record[11:], "CREW: '-X"),
        (lambda record: record[:16] + b"\0\3\xf0", "past the end of this record"),
        (lambda record: record[:16] + b"\0\4" + b"\xf0" * 4 + record[-3:], "counts 4 of TRIP; the most is 3"),
        (lambda record: record[:9], "too short"),
        (lambda record: record + b"\xc1", "and the synonym describes"),
    ],
)
def test_a_bad_record_is_named_with_its_place(project, change, why):
    record, _ = boat(random.Random(1))
    ran = run(project, described(record) + described(change(record)), "CODEPAGE 37 RECFM V", "COUNT BOAT_NAME")
    assert "b.dat:2: (FOC1130)" in ran.stderr
    assert why in ran.stderr


@pytest.mark.parametrize("first", ["XX", "X OCCURS 2"])
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"ab  12E\nab012\n", ""),
        (b"ab  12Eab012  ", ""),
        ("ab  12Eab012  ".encode("cp037"), "CODEPAGE 37"),
        ("ab0012Eab0012q".encode("cp037"), "CODEPAGE 37"),
    ],
)
def test_a_zoned_number_that_is_cut_or_has_no_sign_is_bad(project, first, content, options):
    copybook = f"01 R.\n 05 N PIC {first}.\n 05 COMPUTATIONAL-FEE PIC S9(3)V99.\n"
    request = "SUM COMPUTATIONAL_FEE"
    ran = run(project, content, options, f"{request}\nON TABLE ERROR LIMIT 1", request, copybook=copybook)
    assert ran.lines == ["1.25"], ran.stderr
    assert "is not a zoned number that fills Z5" in ran.stderr


@pytest.mark.parametrize("layout", ["X", "X OCCURS 1"])
@pytest.mark.parametrize(
    ("picture", "options", "good", "bad", "why"),
    [
        ("99", "", b"12", b"1K", "sign"),
        ("99", "", b"12", b"-1", "sign"),
        ("99", "CODEPAGE 37", b"\xf1\xf2", b"\xf1\xd2", "which has no sign"),
        ("99", "CODEPAGE 37", b"\xf1\xf2", b"\xf1\xc2", "which has no sign"),
        ("999 COMP-3", "CODEPAGE 37", b"\x01\x2c", b"\x01\x2d", "which has no sign"),
        ("S99 COMP-3", "CODEPAGE 37", b"\x01\x2c", b"\x11\x2c", "which has 2 digits"),
    ],
)
def test_a_number_must_keep_to_its_picture(project, layout, picture, options, good, bad, why):
    copybook, requests = (
        f"01 R.\n 05 N PIC {picture}.\n 05 T PIC {layout}.\n",
        ["SUM N\nON TABLE ERROR LIMIT 1", "SUM N"],
    )
    ran = run(project, good + b"x" + bad + b"x", options, *requests, copybook=copybook)
    assert ran.lines == ["12"], ran.stderr
    assert "b.dat:2:" in ran.stderr
    assert why in ran.stderr


@pytest.mark.parametrize("layout", ["X(8)", "X OCCURS 8"])
@pytest.mark.parametrize(("framing", "sizes"), [("V", [9, 2, 4]), ("V", [5] * 30), ("VB", [9] * 7)])
def test_varying_records_are_not_read_as_fixed_ones(project, layout, framing, sizes):
    content = FRAMINGS[framing]([b"\xc1" * size for size in sizes])
    ran = run(project, content, "CODEPAGE 37", "PRINT T", copybook=f"01 R.\n 05 K PIC X.\n 05 T PIC {layout}.\n")
    assert "so it has RECFM V or VB" in ran.stderr


def test_fixed_records_may_hold_their_own_length(project):
    copybook = "01 R.\n 05 LL PIC S9(4) COMP.\n 05 ZZ PIC S9(4) COMP.\n 05 N PIC 9.\n"
    ran = run(project, described(b"\xf7") * 3, "CODEPAGE 37", "SUM N", copybook=copybook)
    assert ran.lines == ["21"], ran.stderr


def test_a_cut_file_fails(project):
    record, _ = boat(random.Random(1))
    ran = run(project, (described(record) * 2)[:-1], "CODEPAGE 37 RECFM V", "COUNT BOAT_NAME")
    assert "b.dat:2: (FOC1130) this record does not start with its length" in ran.stderr


def test_a_large_flat_file_is_read_as_a_small_one_is(project):
    copybook = "01 R.\n 05 A PIC X(3).\n 05 B PIC S9(19)V9 COMP-3.\n 05 C PIC 9(4) COMP-5.\n 05 D PIC S9(3)V9.\n"
    content = "Ål ".encode("cp037") + packed(-(10**19) - 5, 11) + b"\xff\xfe" + zoned(-1234, 4)
    for count in (1, 10_000):
        ran = run(project, content * count, "CODEPAGE 37", "SUM MAX.A MAX.B MAX.C MAX.D CNT.A", copybook=copybook)
        assert ran.lines == [f'"Ål",-1000000000000000000.5,65534,-123.4,{count}'], ran.stderr


def test_redefinitions_overlay(project):
    copybook = """\
       01  R.
           05  KIND PIC X.
           05  SALE.
               10  PRICE PIC 9(3) COMP-3.
           05  NOTE REDEFINES SALE PIC X(3).
           05  PAIR REDEFINES SALE PIC 9 OCCURS 2.
           05  TAIL PIC 9.
"""
    content = b"S" + packed(12, 2) + b" 1" + b"Nabc2" + b"P34 3"
    tests = {"S": "PRICE", "N": "NOTE", "P": "PAIR"}
    requests = [f"PRINT {name} TAIL WHERE KIND EQ '{kind}'" for kind, name in tests.items()]
    ran = run(project, content, "", *requests, "SUM PRICE", copybook=copybook)
    assert rows(ran) == [[12, 1], ["abc", 2], [3, 3], [4, 3]], ran.stderr
    assert "PRICE holds no value of its format" in ran.stderr


def test_the_layouts_of_varying_records_may_differ_in_length(project):
    copybook = "01 HEAD.\n 05 KIND PIC X.\n 05 DAY PIC 99.\n01 SALE.\n 05 PIC X.\n 05 DUE PIC S9(9) COMP.\n"
    content = described(b"H31") + described(b"S\0\0\0\7") + described(b"T") + described(b"S\0\0\0\2")
    requests = ["SUM DAY WHERE KIND EQ 'H'", "SUM DUE WHERE KIND EQ 'S'", "SUM DUE"]
    ran = run(project, content, "RECFM V", *requests, copybook=copybook)
    assert ran.lines == ["31", "9"], ran.stderr
    assert "b.dat:1: DUE holds no value of its format" in ran.stderr


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ("05 A PIC S9(4) COMP SYNC.", "A has SYNC, which is not supported"),
        ("05 A PIC 99PP.", "A has the PICTURE 99PP"),
        ("05 A PIC N(4).", "A has the PICTURE N(4)"),
        ("05 A PIC S9 SIGN LEADING.", "SIGN LEADING without SEPARATE"),
        ("05 A PIC X", "the last entry has no full stop"),
        ("COPY OTHER.", "COPY is not supported"),
        ("05 A PIC X VALUE 'a'\n 05 B COMP-1.", "is a full stop missing?"),
        ("88 A VALUE 1 THRU 3\n 05 B PIC X.", "is a full stop missing?"),
        ("05 A REDEFINES B PIC X.", "not the item just before it"),
        ("05 A PIC X OCCURS 3 DEPENDING ON N.", "must be just one of the items before it"),
    ],
)
def test_what_would_be_misread_is_refused(project, entry, why):
    ran = run(project, b"", "", copybook=f"01 R.\n {entry}\n")
    assert "b.cpy:2:" in ran.stderr
    assert why in ran.stderr


ROWS = "WORK TABLE w\nNAME/A3,SMALL/I2,N/I6,DUE/P7.2,RATE/D8.1,DAY/YYMD\nØl,-2,70000,-12.5,0.5,1901-01-02\nEND\n"


@pytest.mark.parametrize(
    ("phrase", "start"),
    [
        ("HOLD AS out FORMAT INTERNAL", "Øl".encode() + struct.pack("<hi", -2, 70000) + packed(-1250, 4)),
        ("SAVB AS out", "Øl ".encode() + struct.pack("<ii", -2, 70000) + packed(-1250, 8)),
    ],
)
def test_binary_records_are_written(project, phrase, start):
    ran = project.run(f"{ROWS}FILEDEF out DISK out.bin\nTABLE FILE w\nPRINT *\nON TABLE {phrase}\nEND\n")
    assert (project.root / "out.bin").read_bytes() == start + struct.pack("<di", 0.5, 2), ran.stderr


def test_format_internal_reads_back_and_cuts_nothing(project):
    hold = "TABLE FILE w\nPRINT {}\nON TABLE HOLD AS out FORMAT INTERNAL\nEND\n"
    show = "TABLE FILE out\nPRINT *\nON TABLE PCHOLD FORMAT CSV\nEND\n"
    ran = project.run(ROWS + hold.format("*") + show + hold.format("NAME") + show + hold.format("N/I2"))
    assert ran.lines[1::2] == ["Øl,-2,70000,-12.50,0.5,1901-01-02", "Øl"], ran.stderr
    assert "N: '70000' does not fit I2" in ran.stderr

"""FIX files with binary fields."""

import struct

MASTER = """FILENAME=B, SUFFIX=FIX, DATASET=b.dat, {}$
FIELD=NAME,,A3,A3,$
FIELD=N,,I9,I4,$
FIELD=DUE,,P9.2,P3,$
FIELD=ZONED,,P6.1,Z3,$
FIELD=DAY,,YYMD,DATE,$
FIELD=PAID,,MDYY,P5,$
"""
REQUEST = "TABLE FILE b\nPRINT *\nON TABLE PCHOLD FORMAT CSV\nEND\n"
LINE = "ab,-70000,-123.45,-12.3,1901-01-02,2031-03-04"


def record(encoding, order, due="12345d"):
    numbers = [struct.pack(f"{order}i", number) for number in (-70000, 2)]
    parts = ["ab ".encode(encoding), numbers[0], bytes.fromhex(due), "12L".encode(encoding), numbers[1]]
    return b"".join([*parts, bytes.fromhex("003042031c")])


def read(project, master, content, before=""):
    project.write({"b.mas": master})
    (project.root / "b.dat").write_bytes(content)
    return project.run(before + REQUEST)


def test_a_mainframe_file_is_big_endian(project):
    ran = read(project, MASTER.format("CODEPAGE=37, "), record("cp037", ">") * 2)
    assert ran.lines[1:] == [LINE, LINE], ran.stderr


def test_floats_and_a_longer_record(project):
    master = MASTER.format("") + "FIELD=F,,D12.8,F4,$\nFIELD=D,,D9.3,D8,$\n"
    content = record("ascii", "<") + struct.pack("<fd", 0.1, -2.125) + b"\n"
    ran = read(project, master, content * 2, f"FILEDEF b DISK b.dat (LRECL {len(content)} RECFM F\n")
    assert ran.lines[1:] == [f"{LINE},0.10000000,-2.125"] * 2, ran.stderr


def test_bad_bytes_and_a_short_record_are_named(project):
    master, good = MASTER.format("BYTEORDER=BE, "), record("ascii", ">")
    assert (
        "b.dat:2: (FOC1130) DUE: the bytes 404040"
        in read(project, master, good + record("ascii", ">", "404040")).stderr
    )
    assert "b.dat:2: (FOC1130) this record has 3 bytes, not 22" in read(project, master, good + b"abc").stderr

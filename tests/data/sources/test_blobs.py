"""A synonym with a BLOB field."""

import struct

FIELDS = """SEGMENT=PLANS, $
FIELDNAME=PLAN, ALIAS=drawing, USAGE=BLOB, ACTUAL=BLOB, MISSING=ON, $
FIELDNAME=SHOP, ALIAS=shop, USAGE=I9, ACTUAL=I8, $
"""
SHOW = "TABLE FILE plans PRINT {} ON TABLE PCHOLD FORMAT CSV END"


def test_the_other_fields_of_a_binary_extract_can_be_read(project):
    head = "FILENAME=plans, SUFFIX=DATREC, DATASET=plans.ftm (LRECL 266 RECFM F, $\n"
    project.write({"plans.mas": f"{head}{FIELDS}FIELDNAME=NULLFLAG,,A2,A2B, ACCESS_PROPERTY=(INTERNAL), $"})
    (project.root / "plans.ftm").write_bytes(b"\xff" * 256 + struct.pack("<q", 7) + b"\x10\x00")
    assert project.run(SHOW.format("SHOP")).lines == ["SHOP", "7"]
    assert "the BLOB PLAN from a file is not supported" in project.run(SHOW.format("*")).stderr


def test_a_table_gives_it_as_text(sqlite):
    sqlite.sql("CREATE TABLE plans (drawing BLOB, shop INTEGER)", "INSERT INTO plans VALUES (x'00ff', 7)")
    access = "SEGNAME=PLANS, TABLENAME=plans, CONNECTION=db, $"
    sqlite.project.write({"plans.mas": f"FILENAME=plans, SUFFIX=SQLLITE, $\n{FIELDS}", "plans.acx": access})
    assert sqlite.run(SHOW.format("*")).lines == ["PLAN,SHOP", "AP8=,7"]

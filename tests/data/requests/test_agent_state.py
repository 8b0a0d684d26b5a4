"""JOINs and DEFINEs belong to the agent."""

FILES = {"pets.csv": "name,owner\nRex,1\nMo,2\n", "owners.csv": "id,town\n1,Ayr\n2,Ely\n"}
SETUP = """
JOIN OWNER IN pets TO ID IN owners AS home
DEFINE FUNCTION LOUD (WORD/A3)
LOUD/A3 = UPPER(WORD);
END
DEFINE FILE pets
TAG/A20 = LOUD(TOWN) || '&MARK';
END
"""
REQUEST = "TABLE FILE pets\nPRINT TAG\nWHERE NAME EQ 'Mo'\nON TABLE PCHOLD FORMAT CSV\nEND\n"


def test_a_named_agent_keeps_them_and_another_agent_has_none(project):
    project.write(FILES)
    assert project.run(SETUP, {"MARK": "'s; X = 1"}, agent="kennel").run.exit_status == 0

    assert project.run(REQUEST, agent="kennel").lines == ["TAG", "ELY's; X = 1"]
    assert "FOC003" in project.run(REQUEST).stderr


def test_a_list_of_values_that_is_not_utf_8_is_refused_with_its_line(project):
    project.write({"people.csv": "NAME\nMüller\n"})
    (project.root / "list.txt").write_bytes("Meier\nMüller\n".encode("latin-1"))
    ran = project.run("FILEDEF WANTED DISK list.txt\nTABLE FILE people\nPRINT NAME\nWHERE NAME IN FILE WANTED\nEND\n")
    assert "list.txt:2" in ran.stderr and "not UTF-8" in ran.stderr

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

"""A profile that is given for a named agent is applied or refused."""

FILES = {
    "dev.prf": "-SET &&SITE = 'dev';\n",
    "prod.prf": "-SET &&SITE = 'prod';\n",
    "show.fex": "-TYPE &&SITE\n",
}
BOTH = "-TYPE &&SITE\nPROCESS FLOW\nSTEP child RUN show\nEND\n"


def test_an_agent_keeps_its_profile_and_refuses_another(project):
    project.write(FILES)
    project.run("-SET &&SITE = 'changed';", agent="kept", profile="dev")
    assert project.run(BOTH, agent="kept", profile="dev").lines == ["changed", "dev"]
    assert project.run(BOTH, agent="kept").lines == ["changed", "dev"]
    refused = project.run(BOTH, agent="kept", profile="prod")
    assert (refused.run.status, refused.lines) == ("failed", [])
    assert "began with the profile dev, so it cannot take the profile prod" in refused.run.error.message
    assert project.run(BOTH, agent="kept").lines == ["changed", "dev"]
    project.client.drop_agent("kept")


def test_an_agent_with_no_profile_refuses_one(project):
    project.write(FILES)
    project.run("-SET &&SITE = 'own';", agent="bare")
    assert "began with no profile" in project.run(BOTH, agent="bare", profile="prod").run.error.message
    project.client.drop_agent("bare")


def test_a_servers_profile_is_only_for_new_agents(new_server):
    new_server.write(FILES)
    client = new_server.start("--profile", "prod").client
    client.run("show", agent="own", profile="dev")
    assert client.run("show", agent="own").output == ["dev"]
    assert client.run("show", agent="new").output == ["prod"]

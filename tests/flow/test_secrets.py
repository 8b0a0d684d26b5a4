def test_a_secret_is_masked_in_children_steps_and_results(project):
    project.write({"child.fex": "-SET &ECHO = ALL;\n-TYPE got &P\n-UNIX false &P\n"})
    padding = "x" * 185
    ran = project.run(
        f"""ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'postgresql://etl:Zq8hunter22@localhost/dw'
-SET &P = 'Zq8hunter22';
WORK TABLE logins
URL
postgresql://a_rather_long_name_of:Zq8hunter22@localhost/dw
END
PROCESS FLOW
  STEP child RUN child WITH P = &P
  STEP rows  COMMAND 'false &P' FOR EACH NUMBER FROM 1 TO 1 RESULTS runs
  STEP cut   COMMAND 'false {padding} -p&P' FOR EACH ROW IN logins
  STEP alarm TYPE &&CHILD_ERROR ON ERROR
END"""
    )
    client = project.client
    runs = [client.get(run.id) for run in client.runs(parent=ran.run.id)]
    results = b"".join(client.result(ran.run.id, "RUNS")).decode()
    assert "got ****" in ran.lines
    assert "false ****" in results
    assert "Zq8" not in f"{ran}{runs}{results}"

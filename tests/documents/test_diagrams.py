import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from xml.etree import ElementTree

import pygraphviz
import pytest

from agentsrv.documents import flow_text
from agentsrv.documents.outlines import diagram_of
from agentsrv.documents.svg import flow_svg, svg
from fexlang.flows.reading import parse_flow

HOSTILE = '</text><script>x</script> "q" \\N &lt; `b` %%{init}%% $$a$$ | [l](u) \x1b[31m\x0b'
FLOW = """PROCESS FLOW 'Night'
STEP a 'First' RUN one FOR EACH ROW IN shops PARALLEL 4 NOTE 'Why it is here'
STEP b EX two WHEN &X EQ 1 OPTIONAL RETRY 2 AFTER a
STEP c TYPE 'x' AFTER ANY a FAILED, b DONE
STEP d STOP AFTER c ENDED
STEP e FAIL 'y' ON ERROR
END"""


def of_class(tree, name):
    return [each for each in tree.iter() if name in each.get("class", "").split()]


def random_flow(seed, size):
    chance = random.Random(seed)
    lines = []
    for number in range(size):
        after = ", ".join(f"s{each}" for each in chance.sample(range(number), min(number, chance.randrange(4))))
        lines.append(f"STEP s{number} '{'w ' * chance.randrange(40)}' TYPE 1 {after and 'AFTER'} {after}")
    return parse_flow("PROCESS FLOW\n" + "\n".join(lines) + "\nEND")


def rectangles(tree):
    found = {}
    for step in of_class(tree, "step"):
        x, y = map(float, step.get("transform")[len("translate(") : -1].split(","))
        (box,) = of_class(step, "box")
        found[step.get("data-step")] = (x, y, x + float(box.get("width")), y + float(box.get("height")))
    return found


def test_the_svg_has_the_hooks_that_a_page_styles_and_nothing_that_its_policy_forbids():
    text = flow_svg(parse_flow(FLOW))
    tree = ElementTree.fromstring(text)
    assert text.startswith("<svg ") and tree.get("viewBox") and "style" not in text
    assert list(rectangles(tree)) == list("ABCDE")
    assert [(each.get("data-from"), each.get("data-to"), each.get("class")) for each in of_class(tree, "edge")] == [
        ("A", "B", "edge succeeded"),
        ("A", "C", "edge failed any"),
        ("B", "C", "edge done any"),
        ("C", "D", "edge ended"),
    ]
    words = {each.text for each in tree.iter() if each.tag.endswith("text")}
    assert words >= {"First", "RUN one", "FOR EACH ROW IN shops", "PARALLEL 4", "new agent", "stored procedure"}
    assert words >= {"WHEN &X EQ 1", "RETRY 2", "OPTIONAL", "ON ERROR", "ANY FAILED", "ENDED"}
    assert "Why it is here" in of_class(tree, "step")[0][0].text


@pytest.mark.parametrize(("seed", "size"), [(0, 0), (1, 1), (2, 12), (3, 30), (4, 250)])
def test_boxes_never_overlap_and_every_arrow_leads_down(seed, size):
    flow = random_flow(seed, size)
    tree = ElementTree.fromstring(flow_svg(flow))
    boxes, edges = rectangles(tree), of_class(tree, "edge")
    assert (len(boxes), len(edges)) == (size, sum(len(step.after) for step in flow.steps))
    assert all(a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1] for a, b in combinations(boxes.values(), 2))
    assert all(boxes[edge.get("data-from")][3] < boxes[edge.get("data-to")][1] for edge in edges)


def test_threads_get_the_same_pictures():
    flows = [random_flow(seed, 15) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(flow_svg, flows * 4)) == list(map(flow_svg, flows)) * 4


def test_drawing_is_quiet_with_no_fonts_and_no_graphviz_installed(tmp_path):
    (tmp_path / "job.fex").write_text(FLOW)
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    bare = os.environ | {"PATH": "", "FONTCONFIG_FILE": str(tmp_path / "fonts.conf")}
    program = "from agentsrv_client.cli import main; main()"
    arguments = [sys.executable, "-c", program, "graph", "job", "--format", "svg"]
    done = subprocess.run(arguments, cwd=tmp_path, env=bare, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout[:4]) == (0, "", "<svg")


def test_names_stay_text_in_each_format(command):
    files = {"job.fex": f"PROCESS FLOW '{HOSTILE}'\nSTEP a '{HOSTILE[:34]}' TYPE 1 NOTE '{HOSTILE}'\nEND"}
    text, picture, dot, mermaid = (
        command(files, "graph", "job", "--format", each).stdout for each in ("text", "svg", "dot", "mermaid")
    )
    assert "\x1b" not in text + picture + dot + mermaid
    tree = ElementTree.fromstring(picture)
    assert {each.tag.partition("}")[2] for each in tree.iter()} == {"svg", "g", "title", "rect", "text"}
    assert HOSTILE[:-7] in of_class(tree, "step")[0][0].text
    drawn = ElementTree.fromstring(pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot"))
    assert any((each.text or "").startswith(HOSTILE[:-7]) for each in drawn.iter() if each.tag.endswith("text"))
    assert "<b>#60;/text#62;#60;script#62;x#60;/script#62; #34;q#34; #92;N" in mermaid
    assert "#36;#36;" not in command({"job.fex": "PROCESS FLOW STEP a TYPE '$$a$$' END"}, "describe", "job").stdout


def test_dot_is_what_graphviz_reads(command):
    graph = pygraphviz.AGraph(string=command({"job.fex": FLOW}, "graph", "job", "--format", "dot").stdout)
    assert (len(graph), [edge.attr["label"] for edge in graph.edges()]) == (5, ["", "ANY FAILED", "ANY DONE", "ENDED"])


@pytest.mark.parametrize(
    "step",
    [
        "RUN app/x_&Y FOR EACH 5 ROWS IN s WHERE A IN (1, 2) AND B IS MISSING OR C FROM 1 TO 3",
        "TYPE 'it''s &A.&I and ' | &B || 'c' WHEN NOT (&A + 1) * -&B GT 2 OR 3 AND &C OMITS 'x'",
        "SET &&A = IF &B NE 1 THEN 'x' ELSE DECODE &C ('a' 1 ELSE 2), &D = UPPER(&E.EVAL)",
        "COPY FILE 'a' TO 'b' REPLACE FOR EACH DAY FROM 20240101 TO &END BY 7",
        "CREATE FOLDER 'a' NEW FOR EACH GROUP OF f, g IN s",
        "WAIT FOR EVENT 'e' SINCE 1 HOUR FOR EACH 2 SECONDS IN pipe",
        "WAIT FOR FILE 'a', 'b' GONE FOR EACH FILE IN '&IN/*.csv'",
    ],
)
def test_a_step_is_spelled_as_it_was_written(step):
    (parsed,) = parse_flow(f"PROCESS FLOW STEP a {step}\nEND").steps
    assert " ".join([flow_text.action(parsed.action), *flow_text.circumstances(parsed)]) == step


def arrows(document):
    diagram = diagram_of(document)
    return {(diagram.boxes[each.source].name, diagram.boxes[each.target].name, each.label) for each in diagram.arrows}


GENERATED = """-GOTO :DEP_1;
-:DEP_MAIN
SQL TRUNCATE TABLE dw.facts
END
-RUN
-SET &&CM__RETURN = &FOCERRNUM;
-IF (&&CM__RETURN NE 0) GOTO :ENDJOB;
TABLE FILE sales
PRINT *
ON TABLE LOAD facts APPEND
END
-RUN
-SET &&CM__RETURN = &FOCERRNUM;
-:ENDJOB
-IF (&&CM__RETURN EQ 0) GOTO :DEP_0;
-GOTO :ENDDEP
-:DEP_0
 EX CMASAP REQ_NAME = publish, CM_ASYNC = OFF, APPDIR = dw, DEP_ALIAS = DEP_0
-RUN
-IF (&&KILL_RPC EQ 'Y') GOTO :ENDDEP;
-IF (&&DEP_0_RC EQ 0) GOTO :ENDDEP;
 EX alarm
-GOTO :ENDDEP
-:DEP_1
 EX prepare
-RUN
-IF (&&KILL_RPC EQ 'Y') GOTO :ENDDEP;
-GOTO :DEP_MAIN;
-:ENDDEP
"""


def test_a_generated_process_flow_shows_its_chain(document):
    assert arrows(document(GENERATED)) == {
        ("prepare", "dw/facts", ""),
        ("dw/facts", "facts", "SUCCEEDED"),
        ("facts", "publish", "SUCCEEDED"),
        ("publish", "alarm", "FAILED"),
    }


def test_branches_and_loops_are_arrows(document):
    text = "-INCLUDE a\n-IF &M EQ 'F' GOTO FULL;\nEX b\n-EXIT\n-FULL\n-REPEAT L 3 TIMES\nEX c_&N\n-L\nEX CMWAIT"
    assert arrows(document(text)) == {
        ("a", "b", "ELSE"),
        ("a", "c_&N", "&M EQ 'F'"),
        ("c_&N", "c_&N", "REPEAT"),
        ("c_&N", "CMWAIT", ""),
    }
    assert len(of_class(ElementTree.fromstring(svg(diagram_of(document(text)))), "edge")) == 4


def test_a_data_procedure_shows_its_sources_and_targets_without_work_files(document):
    text = "TABLE FILE a\nPRINT *\nON TABLE HOLD AS t\nEND\nTABLE FILE t\nPRINT *\nON TABLE LOAD b APPEND\nEND"
    assert arrows(document(text)) == {("a", "job", ""), ("job", "b", "")}


def test_nothing_to_draw_and_a_faulty_flow_are_told(command, document):
    assert diagram_of(document("-TYPE hello")) is None
    empty = command({}, "graph", "job")
    assert (empty.exit_code, empty.stderr) == (1, "Error: job.fex has no steps, calls or data to draw\n")
    faulty = command({"job.fex": "\nPROCESS FLOW\nSTEP a TYPE 1 AFTER b\nEND"}, "graph", "job")
    assert faulty.exit_code == 1 and "no step called b" in faulty.stderr and "job.fex:3" in faulty.stderr


def test_too_many_rails_are_left_out(command):
    steps = "".join(f"STEP s{number} TYPE 1\n" for number in range(20))
    after = ", ".join(f"s{number}" for number in range(20))
    text = command({"job.fex": f"PROCESS FLOW\n{steps}STEP z TYPE 1 AFTER {after}\nEND"}, "graph", "job").stdout
    assert "│" not in text and f"after {after}" in text

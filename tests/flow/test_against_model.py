"""Random graphs with random failures, run and resumed, beside a plain statement of the rules."""

from dataclasses import dataclass

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

MEETS = {
    "": {"succeeded"},
    "FAILED": {"failed"},
    "DONE": {"succeeded", "declined"},
    "ENDED": {"succeeded", "failed", "declined", "skipped"},
}
ACTIONS = [
    "COMMAND 'echo {0} >> ran; test ! -e fail_{0}'",
    "RUN work WITH NAME = {0}",
    "EX work WITH NAME = {0}",
    "RUN work WITH NAME = {0} FOR EACH NUMBER FROM 1 TO 1",
]
WORK = "-UNIX echo &NAME >> ran; test ! -e fail_&NAME\n"


@dataclass
class Step:
    name: str
    action: str
    after: dict
    any: bool
    wanted: bool
    optional: bool

    def text(self):
        after = ", ".join(f"{name} {ending}" for name, ending in self.after.items())
        clauses = [
            f"AFTER {'ANY ' * self.any}{after}" * bool(after),
            "WHEN 1 EQ 2" * (not self.wanted),
            "OPTIONAL" * self.optional,
        ]
        return f"STEP {self.name} {self.action.format(self.name)} {' '.join(clauses)}"

    def ending(self, endings, failing):
        met = [endings[name] in MEETS[ending] for name, ending in self.after.items()]
        if met and not (any if self.any else all)(met):
            return "skipped"
        return "declined" if not self.wanted else "failed" if self.name in failing else "succeeded"


@st.composite
def stories(draw):
    """Steps in an order that their dependencies allow, the order they are written in, and who fails in each attempt."""
    steps = []
    for index in range(draw(st.integers(2, 8))):
        endings = st.sampled_from(["", "", "", "FAILED", "DONE", "ENDED"])
        after = draw(st.dictionaries(st.sampled_from([s.name for s in steps]), endings, max_size=3)) if steps else {}
        chances = [draw(st.integers(0, 4)) for _ in range(3)]
        action = draw(st.sampled_from(ACTIONS))
        steps.append(Step(f"s{index}", action, after, chances[0] == 4, chances[1] != 4, chances[2] == 4))
    failing = st.sets(st.sampled_from([step.name for step in steps]), min_size=1, max_size=3)
    return steps, draw(st.permutations(steps)), [draw(failing), draw(failing), set()]


def every_pairing():
    """Each kind of AFTER on each kind of ending, and a step after each of those: too much to leave to chance."""

    def step(name, after, wanted=True):
        return Step(name, ACTIONS[1], after, any=False, wanted=wanted, optional=False)

    firsts = [step("good", {}), step("bad", {}), step("unwanted", {}, wanted=False), step("cut_off", {"bad": ""})]
    seconds = [step(f"{first.name}_{ending}_".lower(), {first.name: ending}) for first in firsts for ending in MEETS]
    steps = [*firsts, *seconds, *(step(f"then_{second.name}", {second.name: "ENDED"}) for second in seconds)]
    return steps, steps[::-1], [{"bad"}, {"bad"}, set()]


@example(every_pairing())
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(stories())
def test_runs_and_resumes_follow_the_rules(project, story):
    steps, written, attempts = story
    text = "\n".join(["PROCESS FLOW", *(step.text() for step in written), "STEP alarm TYPE alarm ON ERROR", "END"])
    ancestors = {}
    for step in steps:
        ancestors[step.name] = set(step.after).union(*(ancestors[name] for name in step.after))
    result, done, ever_done = None, set(), set()
    for failing in attempts:
        project.empty()
        project.write({"main.fex": text, "work.fex": WORK, "ran": ""} | {f"fail_{name}": "" for name in failing})
        result = project.resume(result) if result else project.run(text)
        ran = project.read("ran").split()
        assert len(ran) == len(set(ran))

        endings, renewed = {}, set(ran)
        for step in steps:
            if len(step.after) == 1 and step.after.keys() & renewed:  # also if it was skipped
                renewed.add(step.name)
            endings[step.name] = ending = step.ending(endings, failing & set(ran))
            if ending in ("skipped", "declined"):
                assert step.name not in ran
            elif step.name not in ever_done or (not step.any and step.after.keys() & renewed):
                assert step.name in ran
            elif step.name in done and not ancestors[step.name] & set(ran):
                assert step.name not in ran
        done = {name for name, ending in endings.items() if ending == "succeeded"}
        ever_done = (ever_done | done) - {name for name, ending in endings.items() if ending == "failed"}

        failed = any(endings[step.name] == "failed" and not step.optional for step in steps)
        statuses = {name: ending.replace("declined", "skipped") for name, ending in endings.items()}
        assert {step.name: step.status for step in result.run.steps if step.name != "alarm"} == statuses
        assert (result.run.status, result.lines) == (("failed", ["alarm"]) if failed else ("succeeded", []))
        if not failed:
            break

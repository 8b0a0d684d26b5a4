"""Runs a case unbroken, then broken and resumed, and judges how each broken run ends."""

import random
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from fexlang.errors import Code, FexError
from tests.projects import AGENTSRV, until
from tests.trials.broken_runs.breaking import Breaker, choose_breaks, gates_passed
from tests.trials.broken_runs.comparing import contents, damage, differences

_HANG_SECONDS = 60
_MOST_ADVICE = 10
_STOP = re.compile(rf"\(FOC{Code.CHOICE_NEEDED.value}\) (?!\d+ of \d+ rows failed)(.*)")
_TEMPORARY_TABLE = re.compile(r"the temporary table .*, went with an earlier session; resume with (.*) to make it")
_UNDONE_WORK = re.compile(r"the lines above the block have run again, .*; resume with (.*) to write it again")
_INTERNAL_ERROR = re.compile(rf"FOC{Code.INTERNAL_ERROR.value}|Traceback")


@dataclass
class Outcome:
    made: list
    """The breaks that were made."""
    is_broken: bool = False
    """Whether any of them ended a run or a command. A kill can come too late for that."""
    resumes: int = 0
    advice: list = field(default_factory=list)
    """The options that each refusal for a temporary table named, and that the next resume was given."""
    stop: str = ""
    faults: list = field(default_factory=list)
    log: str = ""

    @property
    def reason(self):
        """The stop, without the names and numbers of its case."""
        return re.sub(r"\S*\d\S*|\S*(facts|totals)_\S*", "_", self.stop.partition(";")[0])


def _advice_in(log):
    """The options that a refusal names for a temporary table, or after the lines that make it, as a command's words."""
    refusal = _TEMPORARY_TABLE.search(log) or _UNDONE_WORK.search(log)
    return refusal[1].split() if refusal else []


def _keywords(options):
    """Those words as the client's arguments."""
    pairs = list(zip(options[::2], options[1::2], strict=True))
    return {"above": dict(pairs).get("--above"), "from_steps": [step for name, step in pairs if name == "--from"]}


class Trial:
    def __init__(self, site, case):
        self._site, self._case, self._project = site, case, site.project
        self._first = self._expected = self._passed = None

    def unbroken_run(self):
        """It comes first, and shows which gates a run passes and what it must leave."""
        self._site.set_up(self._case)
        self._first = contents(self._case, self._site)
        run = self._project.client.run("main", timeout=_HANG_SECONDS)
        outcome = Outcome([], log=self._log(run))
        if run.status == "succeeded":
            self._passed, self._expected = gates_passed(outcome.log), self._result()
        else:
            outcome.faults.append(f"the unbroken run failed: {run.error.message}")
        return outcome

    def broken_run(self, number):
        case, site = self._case, self._site
        site.set_up(case)
        breaks = choose_breaks(case, self._passed, random.Random(f"{case.seed} {case.engine} {number}"))
        breaker = Breaker(self._project.root, site.proxy, breaks)
        outcome = Outcome(breaker.made)
        self._run_to_the_end(breaker, outcome)
        if outcome.stop:
            outcome.faults += damage(case, self._first, self._expected, contents(case, site))
        elif not outcome.faults:
            outcome.faults += differences(self._expected, self._result())
        return outcome

    def _run_to_the_end(self, breaker, outcome):
        run, options = None, []
        while True:
            made_before = len(breaker.made)
            try:
                run = self._run(breaker, run, options)
            except FexError as refusal:
                if refusal.code not in (Code.WRONG_STATE, Code.CHOICE_NEEDED):
                    raise
                outcome.stop = refusal.message
                return
            made, log = breaker.made[made_before:], self._log(run)
            title = " ".join([f"--- run {run.id}", *options, run.status])
            outcome.log += f"{title}; breaks: {'; '.join(map(str, made)) or 'none'}\n{log}"
            followed, options = options, _advice_in(log)
            outcome.is_broken |= any("kill" not in each.act for each in made) or self._was_interrupted(run)
            if _INTERNAL_ERROR.search(log):
                outcome.faults.append("an internal error")
            elif run.status in ("cancelled", "timed_out"):
                outcome.faults.append("the run hung")
            elif options and (made or options != followed) and len(outcome.advice) < _MOST_ADVICE:
                outcome.advice.append(options)
            elif run.status != "succeeded" and not made:
                # A run that had a break is resumed whatever it says, and has stopped only if that resume does.
                if stop := _STOP.search(log):
                    outcome.stop = stop[1]
                else:
                    outcome.faults.append(f"a run failed with no break, and named no choice: {run.error.message}")
            if outcome.faults or outcome.stop or run.status == "succeeded":
                return
            outcome.resumes += 1

    def _run(self, breaker, earlier, options):
        """Start the flow, or resume the earlier run with those options, and give the run once it has ended."""
        client = self._project.client
        if any(each.needs_command for each in breaker.waiting):
            return self._run_as_command(breaker, earlier, options)
        run = client.resume(earlier.id, wait=False, **_keywords(options)) if earlier else client.run("main", wait=False)
        with ThreadPoolExecutor(1) as pool:
            ending = pool.submit(client.get, run.id, wait=True)
            self._watch(breaker, lambda seconds: bool(wait([ending], seconds).done), None)
            return ending.result()

    def _run_as_command(self, breaker, earlier, options):
        client, newest = self._project.client, self._project.client.get("last").id
        words = ["resume", str(earlier.id), *options] if earlier else ["run", "main"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([AGENTSRV, *words], cwd=self._project.root, **quiet) as command:

            def has_ended(seconds):
                time.sleep(seconds)
                return command.poll() is not None

            self._watch(breaker, has_ended, command)
        if client.get("last").id == newest:
            return client.resume(earlier.id, **_keywords(options))  # it was refused, and this gives the reason
        until(lambda: client.get("last").ended)
        return client.get("last")

    def _watch(self, breaker, has_ended, command):
        deadline = time.monotonic() + _HANG_SECONDS

        def has_ended_or_is_cancelled(seconds):
            if time.monotonic() > deadline:
                self._project.client.cancel("last")
                return True
            return has_ended(seconds)

        breaker.watch(has_ended_or_is_cancelled, command)

    def _log(self, run):
        lines = [line.text for line in self._project.client.log(run.id)]
        if run.error:
            lines.append(f"(FOC{int(run.error.code)}) {run.error.message}")
        return "".join(f"{line}\n" for line in lines)

    def _was_interrupted(self, top):
        """Whether the run or a descendant was."""
        newest = next(self._project.client.runs(status="interrupted", all=True, page_size=1), None)
        return bool(newest and newest.id >= top.id)

    def _result(self):
        """What a run that succeeded has left, and how many rows each listener gives to a further run."""
        found = contents(self._case, self._site)
        if self._case.listeners:
            count = "TABLE FILE {0}\nPRINT *\nON TABLE HOLD\nEND\n-TYPE {0} has &LINES rows\n"
            run = self._project.client.run(text="".join(map(count.format, self._case.listeners)))
            found["a further run"] = Counter([*self._project.printed(run).lines, run.status])
        return found

"""Outside text reaches a program as itself, or its line is refused. The real shells are the judges."""

import os
import random
import shutil
import subprocess

import pytest

from fexlang.errors import Code, FexError
from fexlang.shell import prepare
from fexlang.values import concatenate, outside
from tests.trials.soak import SOAK

# Bash is /bin/sh on many systems, and under that name it follows POSIX.
SHELLS = [pytest.param(path, id=path) for path in ("/bin/sh", shutil.which("bash")) if path]
LINES = 20_000 if SOAK else 400
MARK = "QZQ"
"""Where the value goes. As an author's own text it means nothing to a shell, so that run shows what is right."""

FRAGMENTS = [
    *("'", '"', "`", "\\", "\\n", "$", "$x", "${x}", "$(touch oops)", "`touch oops`", "$((1))", "(", ")", "{", "}"),
    *(" ", "  ", "\t", "\n", "\nEOF\n", ";", ";;", "&", "|", "<", ">oops", "#", "*", "?", "[a]", "~", "!", "-n", "%s"),
    *("esac", "a", "é", "\u0101\u0102\u0103\u0104\u0108", "\x01", "\x7f", "\U00100000", "NAME"),
]


def run(shell, line, folder, value=None):
    script, values = (line, {}) if value is None else prepare(with_value(line, value))
    environment = {"PATH": os.defpath, "LANG": "C.UTF-8", "x": "set", **values}
    done = subprocess.run(
        ["sh", "-c", script], executable=shell, env=environment, cwd=folder, input=b"", capture_output=True, timeout=60
    )
    return done.stdout.decode(errors="replace") if done.returncode == 0 and not done.stderr else None


def with_value(line, value):
    first, *others = line.split(MARK)
    return concatenate([first, *(part for other in others for part in (outside(value, "&V"), other))])


class Lines:
    """Makes lines in which the output of every substitution is quoted, so that the shell has no right to split it."""

    def __init__(self, chance):
        self.chance = chance

    def pick(self, depth, plain, nested):
        form = self.chance.choice(plain + nested if depth else plain)
        makers = {"W": self.word, "Q": self.quoted, "C": self.command, "B": self.backquoted}
        first, *others = form.split("@")
        return first + "".join(makers[other[0]](depth - 1) + other[1:] for other in others)

    def word(self, depth):
        plain = [MARK, MARK, f"'{MARK}'", f"'a\\{MARK}$'", "a#", "\\'", '\\"', "\\\\", "')'", "'\"'", "'`'", "case"]
        nested = ['"@Q"'] * 8 + ["${u:-@W}", "${x+@W}", "${u:=@W}", "${x#a}", "$((1+(2)))", "$'a'", "\\\n"]
        return "".join(self.pick(depth, plain, nested) for _ in range(self.chance.randint(1, 2)))

    def quoted(self, depth):
        plain = [MARK, MARK, f"'{MARK}'", "'", " #", ")", "(", "}", '\\"', "\\\\", "\\$", "\\`", "${x}", "esac "]
        nested = ["$(@C)"] * 4 + ["`@B`", "`@C`", "${u:-@Q}", '${u:-"@Q"}', '${x%"@Q"}', "${u=@Q}", "$((2*(3)))"]
        return "".join(self.pick(depth, plain, nested) for _ in range(self.chance.randint(1, 3)))

    def backquoted(self, depth):
        return self.command(depth).replace("\\", "\\\\").replace("`", "\\`")

    def command(self, depth):
        nested = [
            *["printf '[%s]' @W @W"] * 6,
            *("@C; @C", "@C\n@C", " (@C) ", "{ @C; }", "@C | cat", "if true; then @C; fi", "f() { @C; }; f"),
            *("case a in a) @C;; esac", "case a in (b) ;; b|a) @C\nesac", 'case "@Q" in esac|*) @C;; esac'),
            *("for i in a; do case a in a) @C;; esac done", 'v=@W; printf "[%s]" "$v"', ": @W \\\n; @C"),
            *(f": # it's ) {MARK}\n@C", ': #"\n@C', ": case; @C", ": esac; @C"),
            *('cat <<EOF\n@Q"\nEOF\n@C', "cat <<-E; @C\n\t@Q\n\tE\n:", "cat <<'E'\n'@Q\nE\n@C"),
        ]
        return self.pick(depth, [f"printf '[%s]' {MARK} '{MARK}'"], nested)

    def damaged(self):
        """A line that no grammar of ours foresaw."""
        line = self.command(3)
        at = self.chance.choice([at for at in range(len(line)) if MARK[1:] not in line[max(at - 1, 0) : at + 2]])
        return line[:at] + self.chance.choice(["'", '"', "''", " #", "(", ")", "\\", "}", "\n"]) + line[at:]


@pytest.mark.parametrize("shell", SHELLS)
def test_generated_lines(shell, tmp_path):
    chance, checked = random.Random(18), 0
    for number in range(LINES):
        # A damaged line may leave a substitution unquoted, so its value has no blank or wild card.
        is_damaged = number % 4 == 0
        line = Lines(chance).damaged() if is_damaged else Lines(chance).command(chance.randint(2, 5))
        value = "<'\"$x>" if is_damaged else "".join(chance.choices(FRAGMENTS, k=chance.randint(1, 5))) + "."
        if (expected := run(shell, line, tmp_path)) is None:
            continue
        try:
            assert run(shell, line, tmp_path, value) == expected.replace(MARK, value), (line, value)
            checked += 1
        except FexError as error:
            assert error.code == Code.OUTSIDE_TEXT_REFUSED
    assert checked > LINES / 2
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("""printf %s "$(case a in a) printf %s 'QZQ';; esac)" """, "QZQ"),
        ("""printf %s "$(case a in (a) printf %s "QZQ";; esac)'QZQ'" """, "QZQ'QZQ'"),
        ("""printf %s "`printf '%s\\n' 'QZQ' $QZQ`" """, "QZQ\n$QZQ"),
        ("""printf %s "`echo \\$x`" 'QZQ' """, "setQZQ"),
        ("""printf %s ${u:-'QZQ'} "${u:-QZQ}" "${u:=QZQ}" """, "QZQQZQQZQ"),
        ("""v=QZQ.; printf %s "${v#QZQ}" "${x#QZQ}" """, ".set"),
        ("""printf %s "\\QZQ" '\\QZQ' \\\\QZQ $QZQ "\\$QZQ" """, "\\QZQ\\QZQ\\QZQ$QZQ$QZQ"),
        ("test $$QZQ = $$'QZQ' && printf same", "same"),
        (": # it's QZQ\nprintf %s QZQ", "QZQ"),
        ("cat <<EOF\nit's 'QZQ' \"QZQ\"\nEOF\nprintf %s 'QZQ'", "it's 'QZQ' \"QZQ\"\nQZQ"),
        ("cat <<'EOF'\nit's\nEOF\nprintf %s QZQ", "it's\nQZQ"),
    ],
)
def test_lines_that_run(shell, line, expected, tmp_path):
    for value in ("Oslo", "*", "".join(FRAGMENTS)):
        assert run(shell, line, tmp_path, value) == expected.replace(MARK, value)


@pytest.mark.parametrize("shell", SHELLS)
def test_arithmetic(shell, tmp_path):
    assert run(shell, "echo $((5-QZQ)) \"$(((QZQ) * ${u:-QZQ}))\" 'QZQ'", tmp_path, "-3") == "8 9 -3\n"
    for value in ("x", "1+1", "010", "9" * 19, "", "\u0663"):
        with pytest.raises(FexError, match=r"&V .* whole number"):
            prepare(with_value("echo $((QZQ))", value))


@pytest.mark.parametrize(
    ("line", "where"),
    [
        ("echo \\QZQ", "after a backslash"),
        ("cat <<'E'\nQZQ\nE", "word is quoted"),
        ("cat <<QZQ\na\n", "after a <<"),
        ("echo ${u:=QZQ}", "splits it"),
        ("echo ${QZQ}", "this kind of"),
        ("""echo "${u:-'QZQ'}" """, "single quote in"),
        ("echo $'QZQ'", "in or after"),
        ("echo `echo \\`echo QZQ\\``", "in backquotes"),
        ("echo \"$(echo case) 'QZQ'\"", "word case"),
        ("((QZQ))", "after \\(\\("),
        ("$(" * 5000 + "QZQ", "so deep"),
    ],
    ids=lambda text: text[:30],
)
def test_lines_that_are_refused(line, where):
    with pytest.raises(FexError, match=f"&V came from outside.*{where}"):
        prepare(with_value(line, "1"))

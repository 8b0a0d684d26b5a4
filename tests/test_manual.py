"""Holds the manual to what exists, both ways: it leaves nothing out, and it names nothing that is not there.

The page of functions is generated (`data/functions/test_reference.py`), and `agent/test_manual_pages.py` holds the
tables of SET, APP and the system variables.
"""

import re
import tomllib

import click
import msgspec
import pytest

from agentsrv.agent.commands.dispatch import HANDLERS
from agentsrv.project.config import Config
from agentsrv.routes import PATH_FIELD, ROUTES
from agentsrv_client import Client
from agentsrv_client.cli.root import agentsrv
from agentsrv_client.console import helping
from fexlang.errors import Code
from fexlang.procedure import STATEMENT_WORDS
from fexlang.settings import PRESENTATION, SETTINGS, SPELLINGS, UNSUPPORTED
from fexlang.signatures.registry import SIGNATURES
from fexlang.sortcl import functions as sortcl_functions
from tests.test_docs import PAGES, ROOT, name_of

TEXTS = {name_of(page): page.read_text(encoding="utf-8") for page in PAGES}
MANUAL = "\n".join(TEXTS.values())
FENCE = re.compile(r"^ *```(\w*).*\n((?s:.*?))^ *```", re.M)
CALL = re.compile(r"(?:^|[ (/])agentsrv ([^|;>)#\n]+)", re.M)


def commands(command=agentsrv, words=()):
    yield words, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*words, name))


COMMANDS = dict(commands())


def spans(text):
    return re.findall(r"`([^`]+)`", FENCE.sub("", text))


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", re.sub(r"'[^']*'|\"[^\"]*\"", "", text)))


def options_of(command):
    own = {name for each in command.params if isinstance(each, click.Option) for name in each.opts}
    return own | {"-h", "--help"}


def calls(lines):
    """The command's words and the options in each use of `agentsrv`. `agents [show|drop]` is three uses."""
    for rest in CALL.findall("\n".join(lines).replace("\\|", ",")):
        first, second, *_ = [*rest.split(), ""]
        words = () if first.startswith("-") else (first,)
        if isinstance(COMMANDS.get(words), click.Group) and re.match(r"\[?[a-z]", second):
            yield from (((*words, each), options_in(rest)) for each in second.strip("[]").split(","))
        else:
            yield words, options_in(rest)


def wrong(found):
    return [(words, used) for words, used in found if words not in COMMANDS or used - options_of(COMMANDS[words])]


def calls_in(text):
    scripts = [body for info, body in FENCE.findall(text) if info in ("sh", "console", "crontab", "systemd", "python")]
    own = [line for body in scripts for line in body.splitlines() if not line.startswith("systemctl")]
    return list(calls([*spans(text), *own]))


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_has_help_with_a_true_example_and_is_in_the_manual(words):
    command = COMMANDS[words]
    examples = list(calls(command.help.partition("Example")[2].splitlines()))
    assert any(used[: len(words)] == words for used, _ in examples)
    assert wrong(examples) == []
    assert any(used[: len(words)] == words for used, _ in calls_in(MANUAL))
    assert any(used[:1] == words[:1] for used, _ in calls_in(TEXTS["command-line.md"])) or not words
    options = [each for each in command.params if isinstance(each, click.Option)]
    assert [each.name for each in options if not each.help] == []
    assert {each.opts[-1] for each in options} <= set(re.findall(r"--[\w-]+", MANUAL))


@pytest.mark.parametrize("page", TEXTS)
def test_the_commands_and_options_that_a_page_names_exist(page):
    assert wrong(calls_in(TEXTS[page])) == []
    alone = {span.split()[0] for span in spans(TEXTS[page]) if re.match("--[a-z]", span)} - {"--fail-with-body"}
    assert alone <= {name for command in COMMANDS.values() for name in options_of(command)}


def test_a_wrong_command_or_option_would_be_noticed():
    page = "`agentsrv rnu`, `agentsrv agents [show\\|kill NAME]`\n```sh\nid=$(agentsrv log 1 --times --quiet)\n```\n"
    assert [words for words, _ in wrong(calls_in(page))] == [("rnu",), ("agents", "kill"), ("log",)]


def test_the_configuration_page_has_just_the_settings_that_exist():
    listed = {}
    for section, names in re.findall(r"^\| `\[(\w+)\]` \| (.*?) \|", TEXTS["configuration.md"], re.M):
        listed.setdefault(section, set()).update(spans(names))
    sections = msgspec.structs.asdict(Config())
    assert listed == {name: set(getattr(section, "__struct_fields__", ())) for name, section in sections.items()}
    for section, name in re.findall(r"`\[(\w+)\] ?(\w*)`", MANUAL):
        assert name in {"", *listed[section]}, (section, name)


def test_the_examples_of_configuration_are_valid():
    examples = [body for info, body in FENCE.findall(MANUAL) if info == "toml"]
    assert examples
    for example in examples:
        msgspec.convert(tomllib.loads(example), Config)


def test_each_set_parameter_that_a_page_names_exists():
    named = {found[1] for span in spans(MANUAL) if (found := re.match(r"(?:ON TABLE )?SET ([A-Z_-]+)\b", span))}
    assert named - {"STYLE", *UNSUPPORTED, *SPELLINGS, *PRESENTATION} <= SETTINGS.keys()


def test_the_set_parameters_that_are_said_to_have_no_effect_are_never_read():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "agentsrv").rglob("*.py"))
    read = set(re.findall(r'setting\("([\w-]+)"\)', source))
    assert read and read <= SETTINGS.keys()


def test_every_stacked_command_is_in_the_manual():
    lines = [*spans(MANUAL), *(line for _, body in FENCE.findall(MANUAL) for line in body.splitlines())]
    assert HANDLERS.keys() <= {line.partition(" ")[0] for line in lines}


def test_the_manual_has_just_the_statements_that_exist():
    named = {found[1] for span in spans(MANUAL) if (found := re.match(r"-([A-Z]+(?:/400)?)\b", span))}
    assert named - {"LINES"} == set(STATEMENT_WORDS)  # -LINES is an option of EX


def test_the_pages_on_flows_have_just_the_keywords_of_the_grammar():
    grammar = (ROOT / "language/fexlang/grammars/flow.tx").read_text(encoding="utf-8")
    keywords = set(re.findall(r"'([A-Z]+)'", grammar))
    assert keywords <= set(re.findall(r"[A-Z]+", TEXTS["flows.md"] + TEXTS["schedules.md"]))
    forms = " ".join(re.findall(r"^\| (`.*?) \| ", TEXTS["flows.md"], re.M))
    assert set(re.findall(r"(?<![&\w])[A-Z]{2,}\b", forms)) - {"STEP"} <= keywords


def test_each_function_that_a_page_names_exists():
    elsewhere = ("functions.md", "sortcl.md")  # those two are held to their own tables
    prose = [span for page, text in TEXTS.items() if page not in elsewhere for span in spans(text)]
    named = {found[1] for span in prose if (found := re.match(r"([A-Z_]+)\(", span))}
    assert (
        named and named - {"CHAR", "VARCHAR", "DECIMAL", "DT", "DB_LOOKUP", "DB_INFILE"} <= SIGNATURES.keys()
    )  # types, and syntax


def test_each_error_number_that_a_page_names_exists():
    named = {int(number) for number in re.findall(r"FOC(\d+)", MANUAL.replace(TEXTS["functions.md"], ""))}
    assert named and named <= set(Code)


def test_the_manual_has_just_the_environment_variables_that_commands_read():
    read = {each.envvar for command in COMMANDS.values() for each in command.params if each.envvar}
    assert set(re.findall(r"AGENTSRV_[A-Z_]+", MANUAL)) == read | {"AGENTSRV_TOKEN", "AGENTSRV_KEY"}


def test_the_console_page_has_just_the_commands_and_topics_that_exist():
    page = TEXTS["console.md"]
    assert set(re.findall(r"`\\([a-z]{2,})\b", page)) == helping.COMMANDS.keys()
    assert spans(re.search(r"or help on (.*)", page)[1]) == list(helping.TOPICS)


def test_the_contents_lead_to_every_page():
    assert "(docs/README.md)" in TEXTS["../README.md"]
    listed = set(re.findall(r"\(([\w/-]+\.md)", TEXTS["README.md"]))
    assert listed == TEXTS.keys() - {"README.md", "../README.md"}


def test_the_sortcl_page_has_just_the_functions_that_exist():
    (functions,) = re.findall(r"^\| Functions \|(.*)", TEXTS["sortcl.md"], re.M)
    (tests,) = re.findall(r"^\| (`isempty.*?) \|", TEXTS["sortcl.md"], re.M)
    assert {span.partition("(")[0].upper() for span in spans(functions + tests)} == set(sortcl_functions.KNOWN)


def test_the_http_page_has_just_the_routes_that_exist_with_their_roles():
    routes = {(each.method, PATH_FIELD.sub(r"{\1}", each.path), each.role) for each in ROUTES.values()}
    assert set(re.findall(r"^\| `([A-Z]+) (/api/\S+)` \| (\w+) \|", TEXTS["http.md"], re.M)) == routes


def test_the_client_page_has_just_the_methods_that_exist():
    table = TEXTS["python-client.md"].partition("## Methods")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`(\w+)\(", table))
    assert listed == {name for name in vars(Client) if not name.startswith("_")} - {"connect", "local", "close"}


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_the_source_files_and_folders_that_a_page_names_exist(page):
    packages = ("agentsrv", "language", "clients", "procedures", "tests")
    paths = [path for package in packages for path in (ROOT / package, *(ROOT / package).rglob("*"))]
    existing = [f"{path}/" if path.is_dir() else str(path) for path in paths]
    layouts = re.findall(r"^ *((?:[\w./]+(?:, )?)+)", "".join(body for _, body in FENCE.findall(TEXTS[page])), re.M)
    words = [*spans(TEXTS[page]), *(name for line in layouts for name in line.split(", "))]
    named = {word for word in words if re.fullmatch(r"[a-z][\w/]*(\.py|\.tx|/)", word)}
    assert named
    assert [name for name in sorted(named) if not any(path.endswith(f"/{name}") for path in existing)] == []

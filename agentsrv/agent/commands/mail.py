"""EX EDAMAIL, and the sending that it shares with a flow's MAIL step."""

import os

from msgspec import structs

from agentsrv import mail, messages
from agentsrv.agent.agent import Agent
from agentsrv.project.files import file_error
from agentsrv.project.finder import hold_key
from agentsrv.project.folder import is_remote
from agentsrv.project.location_paths import name_of
from agentsrv.project.path_limits import safe_path
from fexlang.edamail import choice, parse_edamail
from fexlang.environment import Call
from fexlang.errors import Code, FexError
from fexlang.file_types import ending_of
from fexlang.stack import Command
from fexlang.values import Value, concatenate, plain, stripped


def send_letter(letter: mail.Letter, agent: Agent) -> None:
    """Mask a letter's secrets and send it. Only the supervisor knows all that an error's text, say, may hold."""
    request = messages.Mask({"subject": letter.subject, "body": letter.body})
    masked = agent.ask(lambda: agent.run.link.demand(request)).values
    assert masked
    mail.send(agent.project, structs.replace(letter, **masked), agent.interruptible)
    if agent.project.is_test:
        agent.log("message", [f"a test sends no mail; this one was for {letter.to}: {letter.subject}"])


def attachment(path: str, agent: Agent, name: str = "") -> mail.Attachment:
    project = agent.project
    if not is_remote(path):
        return mail.attach(project, path, name)
    from agentsrv.data.connectors.locations import storage_of
    from agentsrv.data.core.read_retries import run_reading

    def fetched() -> mail.Attachment:
        return mail.attach(project, storage_of(path).fetch(path, agent), name_of(path, project), project.relative(path))

    try:
        return run_reading(agent, fetched)
    except OSError as error:
        raise file_error("send", project.relative(path), error, Code.MAIL_FAILED) from None


def edamail(call: Call, command: Command, agent: Agent) -> None:
    written = parse_edamail(command.text)

    def text(name: str) -> str:
        return plain(command.fill(written.get(name, ""))).strip()

    def addresses(name: str) -> str:
        shown, real = text(name), text(f"{name}addr")
        if not (shown and real) or "@" in shown:
            return real or shown
        # With `toaddr`, `to` gives the names to show.
        names, listed = shown.replace('"', "").replace("\\", "").split(";"), real.split(";")
        if len(names) != len(listed):
            raise FexError(Code.BAD_PARAMETER, f"{name} and {name}addr must list equally many, between semicolons")
        return ", ".join(f'"{each.strip()}" <{address.strip()}>' for each, address in zip(names, listed, strict=True))

    body, attaching, html = text("message"), choice("flags", text("flags")) == "A", False
    attachments: tuple[mail.Attachment, ...] = ()
    if text("filename"):
        file = _file(command.fill(written["filename"]), text("filetype"), agent)
        if attaching:
            attachments = (file,)
        else:
            html = not body and file.name.lower().endswith((".htm", ".html"))
            body = "\n\n".join(filter(None, [body, _text_of(file)]))
    elif attaching or text("filetype"):
        raise FexError(Code.BAD_PARAMETER, "EDAMAIL needs both a filetype and a filename to send a file")
    letter = mail.Letter(
        addresses("to"),
        text("subject"),
        body,
        attachments,
        cc=addresses("cc"),
        bcc=addresses("bcc"),
        sender=addresses("from"),
        reply_to=addresses("reply"),
        importance=choice("importance", text("importance")).lower(),
        html=html,
    )
    send_letter(letter, agent)


def _file(written: Value, filetype: str, agent: Agent) -> mail.Attachment:
    """Make an attachment of a HOLD file, a FILEDEF, a file on the application path, or a path."""
    name, state = safe_path(written).strip(), agent.state
    endings = {"HTML": (".htm", ".html"), "TEXT": (".txt",)}.get(filetype.upper(), (ending_of(filetype),))
    base, key = os.path.basename(name), hold_key(name)
    named = state.holds.get(key) or state.filedefs.get(key)
    if named and filetype.upper() not in ("MASTER", "ACCESS", "FOCEXEC"):
        path = agent.finder.file_of(named)
        in_work_folder = path.startswith(str(agent.project.state_folder))
        shown = os.path.splitext(base)[0].lower() + os.path.splitext(path)[1] if in_work_folder else ""
        return attachment(path, agent, shown)
    ending = "" if name.lower().endswith(endings) else endings[0]
    found = None if name.startswith("/") else agent.finder.find(name, endings, agent.folder)
    if found:
        agent.finder.check_found(written, found, agent.folder)
    return attachment(found or agent.finder.path(concatenate([stripped(written), ending])), agent)


def _text_of(file: mail.Attachment) -> str:
    try:
        return file.content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FexError(Code.MAIL_FAILED, f"{file.name} is not UTF-8 text; attach it with the flag A") from None

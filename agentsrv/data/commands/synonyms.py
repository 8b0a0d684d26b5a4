"""CREATE SYNONYM, which writes down the description of a file."""

import os

from msgspec import structs

from agentsrv.data.sources.described import encoding_of, sign_of
from agentsrv.data.sources.lookup import open_file
from agentsrv.data.sources.undescribed import Choices
from agentsrv.data.targets.placing import Placement, application_folder, keep_synonym
from agentsrv.data.workspace import Workspace
from agentsrv.project.finder import hold_key, safe_path
from agentsrv.project.listings import file_in
from fexlang.errors import Code, FexError
from fexlang.stack import Command
from fexlang.synonyms.creating import parse_create_synonym
from fexlang.values import plain


def create_synonym(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    tree = parse_create_synonym(command.text)
    name, options = safe_path(command.fill(tree.name)), {key: plain(command.fill(value)) for key, value in tree.options}
    if {"DBMS", "AT"} & options.keys():
        raise FexError(Code.NOT_SUPPORTED, "CREATE SYNONYM for a database table is not supported")
    folder = application_folder(name, workspace.state.hold_synonym_application, workspace)
    existing = folder and file_in(folder, name.rpartition("/")[2] + ".mas")
    if existing and not tree.drop:
        message = (
            f"{workspace.project.relative(existing)} exists; to replace it, write CREATE SYNONYM {name} DROP FOR ..."
        )
        raise FexError(Code.FILE_ERROR, message)
    path = workspace.finder.path(command.fill(tree.target))
    if workspace.folder and not os.path.exists(path):
        path = file_in(workspace.folder, safe_path(command.fill(tree.target))) or path
    codepage = options.get("CODEPAGE", "")
    choices = Choices(encoding_of(codepage), sign_of(options.get("DELIMITER", "")), options.get("WORKSHEET", ""))
    source = open_file(path, workspace, choices)
    for doubt in source.doubts.values():
        raise doubt
    keep_synonym(Placement(name, path), structs.replace(source.synonym, codepage=codepage), workspace, fixed=False)
    if folder:
        # Its Master File can now be edited, which a copy in the agent would hide.
        del workspace.state.holds[hold_key(name)]

// Starts `agentsrv lsp` for the languages that package.json declares.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start() {
  const command = vscode.workspace.getConfiguration("agentsrv").get("command");
  const options = { cwd: vscode.workspace.workspaceFolders?.[0].uri.fsPath };
  const documentSelector = ["fex", "mas", "sortcl"].map((language) => ({ scheme: "file", language }));
  const synchronize = { fileEvents: vscode.workspace.createFileSystemWatcher("**/*.{fex,prf,mas,acx,scl,toml}") };
  const server = { command, args: ["lsp"], options };
  client = new LanguageClient("agentsrv", "agentsrv", server, { documentSelector, synchronize });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `"${command} lsp" did not start. Install agentsrv[lsp], and give its command in the setting agentsrv.command.`,
    );
  }
}

async function stop() {
  if (client?.isRunning()) await client.stop();
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("agentsrv.command")) stop().then(start);
    }),
  );
  return start();
};

exports.deactivate = stop;

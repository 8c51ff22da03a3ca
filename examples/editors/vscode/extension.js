const { execFile } = require("node:child_process");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { CasesView } = require("./cases");
const { Workbenches } = require("./workbench");

const { commands, languages, window, workspace } = vscode;
const SETTING = "playbookc.path";
const files = (...patterns) => patterns.map((pattern) => ({ scheme: "file", pattern }));
const PLAYBOOKS = files("**/*.playbook.{yaml,yml,json}");
const TESTS = files("**/*.{tests,test}.{yaml,yml}");
const SERVED = [
  ...PLAYBOOKS,
  ...TESTS,
  ...files("**/*.definitions.{yaml,yml,json}", "**/*.catalog.sql", "**/catalog/**/*.sql"),
];

let log, cases, workbenches;
let server; // a promise of the client, or of nothing if it could not start

/** Return the program and the folder to run it in, or nothing once a message has said why. */
async function findProgram() {
  const command = workspace.getConfiguration().get(SETTING) || "playbookc";
  const cwd = workspace.workspaceFolders?.find((each) => each.uri.scheme === "file")?.uri.fsPath;
  try {
    await promisify(execFile)(command, ["--version"], { cwd });
    return { command, cwd };
  } catch (error) {
    log.appendLine(error.message);
    const fault = error.code === "ENOENT" ? "was not found" : "could not be run";
    const message = `The playbookc program ${fault}. Give its full path in the setting ${SETTING}.`;
    window.showErrorMessage(message, "Open Setting").then((chosen) => {
      if (chosen) openSetting();
    });
  }
}

/** Open the settings that decide it. The user's own have no say on a remote machine. */
function openSetting() {
  const isOverridden = workspace.getConfiguration().inspect(SETTING).workspaceValue !== undefined;
  const which = isOverridden ? "Workspace" : vscode.env.remoteName ? "Remote" : "Global";
  commands.executeCommand(`workbench.action.open${which}Settings`, { query: SETTING });
}

class Client extends LanguageClient {
  /** A request that was under way when we stopped the server is no fault to report. */
  handleFailedRequest(type, token, error, fallback, ...rest) {
    if (!this.isRunning()) return fallback;
    return super.handleFailedRequest(type, token, error, fallback, ...rest);
  }
}

async function start() {
  const program = await findProgram();
  if (!program) return;
  const client = new Client(
    "playbookc",
    { command: program.command, args: ["lsp"], options: { cwd: program.cwd } },
    {
      documentSelector: SERVED,
      outputChannel: log,
      initializationOptions: { showsCases: true },
      middleware: {
        executeCommand(command, args, next) {
          const run = () => next(command, args);
          return command === "playbookc.matches" ? cases.show(...args, run) : run();
        },
      },
    },
  );
  // If it fails, the client says why.
  return client.start().then(
    () => client,
    () => undefined,
  );
}

async function stop(running) {
  await (await running)?.stop().catch((error) => log.appendLine(error.message));
}

function restart() {
  server = stop(server).then(start);
  return server;
}

/** Most YAML and SQL is not ours, and whoever edits only that should hear nothing from us. */
function startIfServed(document) {
  if (!server && languages.match(SERVED, document)) server = start();
}

/** Return the file being edited if it is of the kind wanted, and otherwise say so. */
function current(selector, kind) {
  const document = window.activeTextEditor?.document;
  if (document && languages.match(selector, document)) return document;
  window.showInformationMessage(`Open ${kind} first.`);
}

async function askServer(command, document) {
  if (document && ((await server) || (await restart()))) {
    await commands.executeCommand(command, document.uri.toString());
  }
}

async function openWorkbench() {
  const playbook = current(PLAYBOOKS, "a playbook");
  if (playbook?.isDirty) {
    const message = "The workbench reads what is saved, and this playbook has unsaved changes.";
    const chosen = await window.showWarningMessage(message, "Save and Open");
    if (!(chosen && (await playbook.save()))) return;
  }
  const program = playbook && (await findProgram());
  if (program) await workbenches.open(program, playbook.uri.fsPath);
}

exports.activate = (context) => {
  log = window.createOutputChannel("playbookc");
  cases = new CasesView();
  workbenches = new Workbenches(log);
  context.subscriptions.push(
    cases,
    commands.registerCommand("playbookc.runTests", () =>
      askServer("playbookc.test", current([...PLAYBOOKS, ...TESTS], "a playbook or its tests")),
    ),
    commands.registerCommand("playbookc.runBacktest", () =>
      askServer("playbookc.backtest", current(PLAYBOOKS, "a playbook")),
    ),
    commands.registerCommand("playbookc.openWorkbench", openWorkbench),
    commands.registerCommand("playbookc.stopWorkbench", () => workbenches.stop()),
    workspace.onDidOpenTextDocument(startIfServed),
    workspace.onDidChangeConfiguration((change) => {
      if (server && change.affectsConfiguration(SETTING)) restart();
    }),
  );
  workspace.textDocuments.forEach(startIfServed);
};

exports.deactivate = () => Promise.all([stop(server), workbenches.stop()]);

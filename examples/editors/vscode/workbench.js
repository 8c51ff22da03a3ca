const { spawn } = require("node:child_process");
const { existsSync } = require("node:fs");
const path = require("node:path");
const { createInterface } = require("node:readline");
const { ProgressLocation, Uri, env, window } = require("vscode");

/** Runs one workbench for each project. Each ends when its input closes, so even if we crash. */
exports.Workbenches = class {
  #running = new Map(); // by the project's folder
  #log;

  constructor(log) {
    this.#log = log;
  }

  async open(program, playbook) {
    const root = projectOf(playbook);
    if (!this.#running.has(root)) this.#running.set(root, this.#start(program, playbook, root));
    const progress = { location: ProgressLocation.Window, title: "Opening the workbench" };
    const url = await window.withProgress(progress, () => this.#running.get(root).url);
    if (!url) return;
    const name = path.relative(root, playbook).replaceAll(path.sep, "/");
    await browse(`${url}&playbook=${encodeURIComponent(name)}`);
  }

  async stop() {
    const all = [...this.#running.values()];
    all.forEach((each) => each.child.stdin.end());
    await Promise.all(all.map((each) => each.ended));
  }

  #start({ command, cwd }, playbook, root) {
    const args = ["workbench", playbook, "--no-browser", "--until-input-closes"];
    const child = spawn(command, args, { cwd });
    let lastWords = "";
    const hear = (line) => this.#log.appendLine((lastWords = line));
    createInterface(child.stderr).on("line", hear);
    child.on("error", (error) => hear(error.message));
    const ended = new Promise((resolve) => {
      child.on("close", () => {
        this.#running.delete(root);
        // A message would make a link of `[text](address)`.
        const why = lastWords.replace(/^error: /i, "").replaceAll("](", "] (");
        if (!child.stdin.writableEnded) window.showErrorMessage(`The workbench stopped. ${why}`);
        resolve();
      });
    });
    // The address signs in, so it is kept out of the log.
    const listening = new Promise((resolve) => {
      createInterface(child.stdout).on("line", (line) => {
        const said = /^Listening on (\S+)$/.exec(line);
        if (said) resolve(said[1]);
      });
    });
    return { child, ended, url: Promise.race([listening, ended]) };
  }
};

/** A remote editor may send links through another address, which the workbench would refuse. */
async function browse(url) {
  const address = Uri.parse(url);
  const outside = await env.asExternalUri(address);
  if (outside.authority === address.authority) return env.openExternal(address);
  const message =
    `The workbench is running, and answers only at ${address.authority} on the machine ` +
    "that has the files. Paste its address into a browser there, or forward that same port.";
  window.showInformationMessage(message, "Copy Address").then((chosen) => {
    if (chosen) env.clipboard.writeText(url);
  });
}

/** Return the folder of the nearest settings within the repository, or else the playbook's. */
function projectOf(playbook) {
  for (let folder = path.dirname(playbook); ; folder = path.dirname(folder)) {
    if (existsSync(path.join(folder, "playbookc.toml"))) return folder;
    const isTop = existsSync(path.join(folder, ".git")) || folder === path.dirname(folder);
    if (isTop) return path.dirname(playbook);
  }
}

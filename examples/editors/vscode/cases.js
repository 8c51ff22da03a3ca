const { Disposable, EventEmitter, Uri, ViewColumn, languages, window, workspace } = require("vscode");

const SCHEME = "playbookc-cases";
const STALE = "Stale: a file has been edited since. Click “Matching cases” again.\n\n";

/** Shows a rule's matching cases as read-only plain text, which is never written to disk. */
exports.CasesView = class extends Disposable {
  #shown = new Map(); // by URI
  #edits = 0;
  #changed = new EventEmitter();
  onDidChange = this.#changed.event;

  constructor() {
    const owned = [];
    super(() => owned.forEach((each) => each.dispose()));
    owned.push(
      workspace.registerTextDocumentContentProvider(SCHEME, this),
      workspace.onDidChangeTextDocument((change) => {
        if (change.document.uri.scheme === "file" && change.contentChanges.length) this.#age();
      }),
    );
  }

  provideTextDocumentContent(uri) {
    const found = this.#shown.get(uri.toString());
    return found ? (found.isStale ? STALE : "") + found.text : "Click “Matching cases” again.";
  }

  /** `find` gives the text, if there is any. An edit while it works leaves that text stale. */
  async show(playbook, rule, find) {
    const editsBefore = this.#edits;
    const text = await find();
    if (!text) return;
    const uri = Uri.from({ scheme: SCHEME, path: `/Cases of ${rule}`, query: playbook });
    this.#shown.set(uri.toString(), { uri, text, isStale: this.#edits !== editsBefore });
    this.#changed.fire(uri);
    // Else the editor would guess a language from what the cases say.
    const document = await workspace.openTextDocument(uri);
    await languages.setTextDocumentLanguage(document, SCHEME);
    await window.showTextDocument(document, { viewColumn: ViewColumn.Beside, preserveFocus: true });
  }

  #age() {
    this.#edits += 1;
    for (const each of this.#shown.values()) {
      if (each.isStale) continue;
      each.isStale = true;
      this.#changed.fire(each.uri);
    }
  }
};

// The browser's half of code_editor.py. Every version of the text has a number, and whatever the
// server says of an older one is dropped.
import * as CM from "nicegui-codemirror";

const setMarks = CM.StateEffect.define();
const fromServer = CM.Annotation.define();
const marks = CM.StateField.define({
  create: () => CM.Decoration.none,
  update: (old, step) => step.effects.find((x) => x.is(setMarks))?.value ?? old.map(step.changes),
  provide: (field) => CM.EditorView.decorations.from(field),
});
const YAML_CLASSES = { lineComment: "is-comment", "definition(propertyName)": "is-key" };

// The server has escaped this HTML.
function described(html) {
  return Object.assign(document.createElement("div"), { className: "about", innerHTML: html });
}

function option({ label, text, type, detail, html }, rank) {
  const call = (view, _, from, to) => {
    const isOpen = view.state.sliceDoc(to, to + 1) === "(";
    const changes = { from, to, insert: isOpen ? text : `${text}()` };
    view.dispatch({ changes, selection: { anchor: from + text.length + 1 } });
  };
  return {
    label,
    type,
    detail,
    apply: type === "function" ? call : text,
    info: html ? () => described(html) : undefined,
    boost: type === "name" ? 1 : 0,
    sortText: String(rank).padStart(6, "0"),
  };
}

export default {
  template: "<div></div>",
  props: {
    text: String,
    label: String,
    hint: String,
    yaml: Boolean,
    locked: Boolean,
    line: Number,
    focus: Boolean,
  },
  emits: ["opened", "edited", "took", "asked"],
  mounted() {
    this.questions = new Map();
    this.asked = 0;
    this.view = new CM.EditorView({ parent: this.$el });
    this.restart(this.text);
    if (this.hint) this.view.dispatch({ selection: { anchor: this.text.length } });
    if (this.line) this.goTo(this.line);
    else if (this.focus) this.view.focus();
    window.addEventListener("beforeunload", this.send);
  },
  beforeUnmount() {
    this.send();
    window.removeEventListener("beforeunload", this.send);
    this.view.destroy();
  },
  methods: {
    restart(doc) {
      Object.assign(this, { opening: Math.random(), version: 0, unsent: null, isWaiting: false });
      const language = new CM.Compartment();
      const completions = [{ autocomplete: this.complete }];
      const extensions = [
        CM.basicSetup, // which leaves Tab to the browser
        marks,
        language.of([]),
        CM.syntaxHighlighting({ style: (tags) => YAML_CLASSES[tags[0]] ?? null }),
        CM.EditorView.lineWrapping,
        CM.placeholder(this.hint),
        CM.EditorState.readOnly.of(this.locked),
        CM.EditorState.languageData.of(() => completions),
        CM.EditorView.contentAttributes.of({ "aria-label": this.label, tabindex: "0" }),
        CM.hoverTooltip(this.hover, { hideOnChange: true }),
        CM.EditorView.updateListener.of(this.changed),
        // What is typed must arrive before a click elsewhere, or a shortcut such as Save's.
        CM.EditorView.domEventObservers({
          blur: this.send,
          keydown: (event) => {
            this.pointer = null;
            if (event.ctrlKey || event.metaKey) this.send();
          },
          // Where the pointer rests. One that is selecting text does not.
          mousemove: ({ clientX, clientY, buttons }) => {
            this.pointer = buttons ? null : { clientX, clientY };
          },
          mousedown: () => (this.pointer = null),
          mouseleave: () => (this.pointer = null),
        }),
      ];
      this.view.setState(CM.EditorState.create({ doc, extensions }));
      if (this.yaml) {
        const yaml = CM.languages.find((each) => each.name === "YAML");
        yaml.load().then((it) => this.view.dispatch({ effects: language.reconfigure(it) }));
      }
      this.tell("opened");
    },
    // Each message names its opening, as "opened" may be overtaken while the page connects.
    tell(name, message) {
      this.$emit(name, { opening: this.opening, ...message });
    },
    changed(update) {
      if (!update.docChanged || update.transactions.some((x) => x.annotation(fromServer))) return;
      this.unsent = this.unsent ? this.unsent.compose(update.changes) : update.changes;
      // One change is checked at a time, so fast typing builds no queue.
      if (!this.isWaiting) this.send();
    },
    send() {
      if (!this.unsent) return;
      const parts = [];
      this.unsent.iterChangedRanges((...part) => parts.push(part));
      this.unsent = null;
      if (!parts.length) return;
      const [from, , start] = parts[0];
      const [, to, , end] = parts.at(-1);
      const insert = this.view.state.sliceDoc(start, end).toWellFormed();
      this.isWaiting = true;
      this.tell("edited", { version: ++this.version, from, to, insert });
    },
    // Take note that the server has answered, and tell whether it spoke of the text as it is.
    isCurrent(version) {
      if (version !== this.version) return false;
      this.isWaiting = false;
      this.send();
      return version === this.version;
    },
    mark(version, found) {
      if (!this.isCurrent(version)) return;
      const ranges = found.map(([from, to, name]) =>
        CM.Decoration.mark({ class: name }).range(from, to),
      );
      this.view.dispatch({ effects: setMarks.of(CM.Decoration.set(ranges, true)) });
      this.pointAgain();
    },
    // CodeMirror gives up a hover if the word under the pointer is drawn again, as marks do.
    pointAgain() {
      const at = this.pointer;
      const under = at && document.elementFromPoint(at.clientX, at.clientY);
      if (this.view.contentDOM.contains(under)) {
        under.dispatchEvent(new MouseEvent("mousemove", { ...at, bubbles: true }));
      }
    },
    offer(version, from, to, insert) {
      if (!this.isCurrent(version)) return;
      const annotations = [fromServer.of(true), CM.Transaction.addToHistory.of(false)];
      this.view.dispatch({ changes: { from, to, insert }, annotations });
      this.tell("took", { version: ++this.version, from, to, insert });
    },
    ask(kind, at) {
      this.send();
      return new Promise((resolve) => {
        this.questions.set(++this.asked, resolve);
        this.tell("asked", { number: this.asked, version: this.version, kind, at });
      });
    },
    answer(number, found) {
      this.questions.get(number)?.(found);
      this.questions.delete(number);
    },
    async complete(context) {
      if (this.locked || !(context.explicit || context.matchBefore(/\b[A-Za-z_][\w.@]*/))) return null;
      const found = await this.ask("completions", context.pos);
      return found && { from: found.from, options: found.options.map(option), validFor: /^\w*$/ };
    },
    async hover(_, at) {
      const found = await this.ask("hover", at);
      const create = () => ({ dom: described(found.html) });
      return found && { pos: found.from, end: found.to, create };
    },
    goTo(number) {
      const doc = this.view.state.doc;
      const anchor = doc.line(Math.max(1, Math.min(number, doc.lines))).from;
      const effects = CM.EditorView.scrollIntoView(anchor, { y: "center" });
      this.view.dispatch({ selection: { anchor }, effects });
      this.view.focus();
    },
    insert(before, after) {
      const { from, to } = this.view.state.selection.main;
      if (before) {
        const gap = /[^\s([]/.test(this.view.state.sliceDoc(Math.max(0, from - 1), from)) ? " " : "";
        const changes = { from, to, insert: gap + before + after };
        this.view.dispatch({ changes, selection: { anchor: from + gap.length + before.length } });
      }
      this.view.focus();
    },
  },
};

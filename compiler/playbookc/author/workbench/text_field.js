// The browser's half of text_field.py. Each edit has a number, and the server's text is taken only
// if the server had heard of the last one.
const PAUSE = 300; // milliseconds without a key, after which the text is sent

export default {
  template: `<q-input :model-value="text" @update:model-value="edit" @focusout="leave"
    @keydown.enter="enter" />`,
  props: { shown: Object, submits: Boolean },
  emits: ["typed", "submitted"],
  data() {
    return { ...this.shown };
  },
  watch: {
    shown({ edits, text }) {
      if (edits === this.edits) this.text = text;
    },
  },
  beforeUnmount() {
    clearTimeout(this.timer);
  },
  methods: {
    edit(text) {
      Object.assign(this, { text, edits: this.edits + 1 });
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.send("paused"), PAUSE);
    },
    send(stage) {
      clearTimeout(this.timer);
      this.$emit("typed", { edits: this.edits, text: this.text, stage });
    },
    // Sent at once, so that it arrives before the click that took the focus away.
    leave(event) {
      // A browser gives a date that is unfinished, or does not exist, as an empty field.
      this.send(event.target.validity.badInput ? "unreadable" : "done");
    },
    enter(event) {
      if (!this.submits) return this.leave(event);
      if (event.isComposing || event.shiftKey) return;
      event.preventDefault();
      // Emptied here, or the next keys would be added to what has just been sent.
      const text = this.text;
      this.edit("");
      this.send("paused");
      this.$emit("submitted", text);
    },
  },
};

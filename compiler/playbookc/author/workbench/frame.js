// Ctrl-S and Cmd-S press Save, wherever the focus is.
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.altKey || event.key.toLowerCase() !== "s") return;
  event.preventDefault();
  // A field sends what it is holding back when it loses the focus, as it would at a click on Save.
  const field = document.activeElement;
  field?.blur();
  document.querySelector(".top .save")?.click();
  field?.focus();
}, true);
addEventListener("beforeunload", () => document.activeElement?.blur());

// NiceGUI shows this while the server does not answer. Nothing typed then could be kept.
addEventListener("DOMContentLoaded", () => {
  const popup = document.getElementById("popup");
  popup.role = "alert";
  popup.children[0].textContent = "The workbench has stopped";
  popup.children[1].textContent =
    "Your unsaved changes are kept. Start it again, and open the new address that it prints.";
  const follow = () => { document.getElementById("app").inert = popup.ariaHidden === "false"; };
  new MutationObserver(follow).observe(popup, { attributeFilter: ["aria-hidden"] });
});

"use strict";
// The pages work without this. It adds short cuts, and tells of what changes while a page is open.

const PAUSE = 600; // milliseconds: longer than a double press, and shorter than reading a case
const all = (selector) => document.querySelectorAll(selector);

// A key that is pressed twice or held down must not answer the next case, which nobody has seen.
let armedAt = document.querySelector(".just-shown") ? Infinity : 0;
const disarm = () => (armedAt = performance.now() + PAUSE);
if (armedAt) requestAnimationFrame(disarm);
addEventListener("submit", disarm);
const MODIFIERS = ["Alt", "Control", "Meta", "Shift"]; // which are held on the way to a short cut
addEventListener("keydown", (event) => event.repeat && !MODIFIERS.includes(event.key) && disarm());

for (const control of all("[data-once]")) {
  if (control.dataset.once) control.accessKey = control.dataset.once;
  control.addEventListener("click", (event) => {
    if (!event.isTrusted || event.detail === 1) return;
    event.preventDefault();
    if (event.detail > 1) return; // the second half of a double click
    // Some browsers send an access key's click before its `keydown`, so wait for both.
    const pressedAt = performance.now();
    setTimeout(() => (pressedAt < armedAt ? disarm() : control.click()));
  });
}
for (const hint of all(".keys")) hint.hidden = false;

// On a phone, the evidence that the decision does not rest on starts folded.
if (matchMedia("(max-width: 40rem)").matches) for (const it of all("details.aside")) it.open = false;

// `maxlength` would cut a pasted note without a word, and count an emoji as two.
for (const note of all("[data-longest]")) {
  const check = () => {
    const over = [...note.value.trim()].length - note.dataset.longest;
    const problem = over > 0 ? `The note is too long. Shorten it by ${over.toLocaleString("en")}.` : "";
    note.setCustomValidity(problem);
    document.getElementById("too-long").textContent = problem;
  };
  note.addEventListener("input", check);
  check();
}

for (const time of all("time.clock")) {
  const moment = new Date(time.dateTime);
  const isToday = moment.toDateString() === new Date().toDateString();
  time.textContent = moment.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}

// What is true for only so many seconds gives way to the element after it. A list is loaded again
// instead, if nobody is using it. The clock is asked, as timers stop while a computer sleeps.
const shownAt = Date.now();
let usedAt = 0;
for (const use of ["pointermove", "keydown", "scroll"]) addEventListener(use, () => (usedAt = Date.now()));
setInterval(() => {
  for (const it of all("[data-lasts]:not([hidden])")) {
    if (Date.now() - shownAt < it.dataset.lasts * 1000) continue;
    it.hidden = true;
    it.nextElementSibling.hidden = false;
  }
  const isInUse = Date.now() - usedAt < 20000 || [...all("input:not([type=hidden])")].some((it) => it.value);
  const refresh = document.querySelector("#stale:not([hidden]) a");
  if (refresh && !isInUse && !document.hidden && navigator.onLine) {
    usedAt = Date.now();
    location.replace(refresh.href);
  }
}, 1000);

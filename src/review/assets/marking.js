// The keys and buttons of the marks beside a student's code.

import "./lines.js";
import { draftOf, send } from "./forms.js";
import { all, around, keys } from "./page.js";
import { inTurn, post } from "./saving.js";
import { shownFiles, showState, student } from "./state.js";

const scores = () => all("[data-kind=score] input:enabled", HTMLInputElement);

/** Whether this is the field of a manual rubric that has no mark. @param {HTMLInputElement} score */
const awaitsMark = (score) => "full" in score.dataset && score.value === "";

/** The last press of each deduction that is still waiting, by id. @type {Map<string, { gives: boolean }>} */
const presses = new Map();

/** A press means what it meant when it was made, whatever is saved before its turn. @param {HTMLElement} button */
function toggleDeduction(button) {
  const [id, files] = [button.id, shownFiles()];
  const press = { gives: !(presses.get(id)?.gives ?? button.ariaPressed === "true") };
  presses.set(id, press);
  inTurn(async () => {
    const current = document.getElementById(id);
    if (!current) throw new Error("someone has removed this deduction");
    if (current.ariaPressed !== String(press.gives))
      await post("marks", JSON.parse(current.dataset.edits ?? ""), files);
  }).then(() => presses.get(id) === press && presses.delete(id));
}

function giveFullMarks() {
  for (const score of scores().filter(awaitsMark)) {
    if (!score.form) continue;
    const draft = draftOf(score.form);
    draft.values = { text: score.dataset.full ?? "" };
    send(draft);
  }
}

/** @param {string} key */
function focusOn(key) {
  const [place] = all(`[data-focus=${key}]`, HTMLElement);
  if (place instanceof HTMLDetailsElement) place.open = true;
  const input = place?.querySelector("input");
  (input ?? place)?.focus();
  input?.select();
}

/** @type {WeakSet<Element>} */
const filledFrames = new WeakSet();

/** A PDF can read its own address, so it is shown from one that lacks the token. */
function showPdfs() {
  for (const frame of all("[data-pdf]", HTMLIFrameElement)) {
    if (filledFrames.has(frame)) continue;
    filledFrames.add(frame);
    fetch(frame.dataset.pdf ?? "").then(async (response) => {
      const pdf = new Blob([await response.arrayBuffer()], { type: "application/pdf" });
      frame.src = `${URL.createObjectURL(pdf)}#navpanes=0&view=FitH`;
    });
  }
}

document.addEventListener("focusin", (event) => {
  scores()
    .find((score) => score === event.target)
    ?.select();
});
document.addEventListener("submit", (event) => {
  const index = scores().findIndex((score) => score.form === event.target);
  if (index < 0) return;
  const next = scores()
    .slice(index + 1)
    .find(awaitsMark);
  if (next) next.focus();
  else scores()[index].blur();
});
document.addEventListener("click", (event) => {
  const button = around(event, "[data-edits]");
  if (button?.ariaPressed) toggleDeduction(button);
  else if (button) {
    const [edits, files] = [JSON.parse(button.dataset.edits ?? ""), shownFiles()];
    inTurn(() => post("marks", edits, files));
  }
  if (around(event, "#full-marks")) giveFullMarks();
});
document.addEventListener(
  "toggle",
  (event) => {
    const editor = around(event, "details[open]")?.querySelector("textarea[data-line]");
    if (!(editor instanceof HTMLTextAreaElement)) return;
    const share = (Number(editor.dataset.line) - 1) / editor.value.split("\n").length;
    editor.scrollTop = share * editor.scrollHeight - editor.clientHeight / 2;
  },
  true,
);
document.addEventListener("drawn", showPdfs);
keys.set("s", () => (scores().find(awaitsMark) ?? scores()[0])?.focus());
for (const key of "deow") keys.set(key, () => focusOn(key));

// "Next unmarked" has an address that would lead to someone else the next time.
if (!location.pathname.endsWith("student"))
  history.replaceState(null, "", `student?id=${encodeURIComponent(student ?? "")}`);
showState();
showPdfs();
document.querySelector(".mistake[aria-current]")?.scrollIntoView({ block: "nearest" });

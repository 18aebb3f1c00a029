// The source: a cursor on its lines, and comments under them.

import { all, around, keys, one } from "./page.js";
import { inTurn, refresh, save } from "./saving.js";

const lines = all("#source .line", HTMLElement);
const form = one("#note-form", HTMLFormElement);
const text = one("textarea", HTMLTextAreaElement, form);
let cursor = -1;

/** @param {number} index @param {ScrollLogicalPosition} block */
function moveTo(index, block = "nearest") {
  if (!lines[index]) return;
  lines[cursor]?.classList.remove("cursor");
  cursor = index;
  lines[cursor].classList.add("cursor");
  const file = lines[cursor].closest("details");
  if (file) file.open = true;
  lines[cursor].scrollIntoView({ block });
}

/** Whether a finding, or a part that the student wrote, starts here. @param {number} index */
function isLandmark(index) {
  const isOwn = (at = 0) => lines[at] !== undefined && !lines[at].classList.contains("given");
  return lines[index].classList.contains("marked") || (isOwn(index) && !isOwn(index - 1));
}

/** @param {1 | -1} step */
function jump(step) {
  let index = cursor + step;
  while (lines[index] && !isLandmark(index)) index += step;
  moveTo(index, "center");
}

/** @param {HTMLElement} button It names a finding's file and line. */
function showFinding(button) {
  const file = all("#source [data-file]", HTMLElement).find(
    (each) => each.dataset.file === button.dataset.file,
  );
  const line = file?.querySelectorAll(".line")[Number(button.dataset.place) - 1];
  if (line instanceof HTMLElement) moveTo(lines.indexOf(line), "center");
}

/** Opens the form under a line, or under the comment that it is to change. @param {HTMLElement} under */
function compose(under) {
  const note = JSON.parse(under.dataset.was ?? "null");
  const at = note?.at ?? {
    file: JSON.parse(under.closest("details")?.dataset.file ?? ""),
    line: Number(under.firstElementChild?.textContent),
    code: JSON.parse(under.dataset.code ?? ""),
  };
  form.dataset.swap = JSON.stringify({
    key: under.dataset.key ?? crypto.randomUUID().slice(0, 8),
    was: note,
    now: { at },
  });
  // Words that were typed for another line are moved, and not dropped.
  if (note) text.value = note.text ?? "";
  one("select", HTMLSelectElement, form).value = String(note?.deduction ?? "");
  under.after(form);
  form.hidden = false;
  text.focus();
}

function placeNotes() {
  for (const old of all("#source div.remark", HTMLElement)) old.remove();
  for (const note of all("#notes [data-line]", HTMLElement).reverse()) {
    const line = document.getElementById(note.dataset.line ?? "");
    line?.after(note);
    line?.closest("details")?.setAttribute("open", "");
  }
}

export const hasDraftNote = () => !form.hidden && text.value !== "";

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const note = JSON.parse(form.dataset.swap ?? "");
  note.now.text = text.value.trim() || undefined;
  note.now.deduction = Number(one("select", HTMLSelectElement, form).value) || undefined;
  const words = text.value;
  // The form closes at once, so that the next key is a command again.
  form.reset();
  inTurn(async () => {
    await save("marks", [{ note }], note).catch((error) => {
      form.hidden = false;
      text.value = words + text.value;
      throw error;
    });
    await refresh();
  });
});
form.addEventListener("reset", () => {
  form.hidden = true;
  one("#source", HTMLElement).focus({ preventScroll: true });
});
form.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && text.value === "") form.reset();
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || around(event, "button"))
    return;
  event.preventDefault();
  form.requestSubmit();
});
document.addEventListener("click", (event) => {
  const line = around(event, "#source .line");
  const note = around(event, "[data-reword]") && around(event, ".remark");
  if (line) moveTo(lines.indexOf(line));
  if (line && around(event, ".line > a")) compose(line);
  if (note) compose(note);
  const finding = around(event, "[data-place]");
  if (finding) showFinding(finding);
});
document.addEventListener("refreshed", placeNotes);
keys.set("j", () => moveTo(cursor + 1));
keys.set("k", () => moveTo(cursor - 1));
keys.set("]", () => jump(1));
keys.set("[", () => jump(-1));
keys.set("c", () => lines[cursor] && compose(lines[cursor]));

placeNotes();
const first =
  document.querySelector(".mistake[aria-current] [data-place]") ??
  document.querySelector(".mistake:has(.error) [data-place]");
if (first instanceof HTMLElement) showFinding(first);
if (cursor < 0) jump(1);

// The source: a cursor on its lines, and comments under them.

import { draftOf } from "./forms.js";
import { all, around, keys } from "./page.js";
import { drafts, draw, noteForm } from "./state.js";

/** How many lines on each side a comment keeps, to find its line again. `anchor.rs` keeps as many. */
const MAX_NEIGHBOURS = 6;

let lines = all("#source .line", HTMLElement);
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

/** @param {HTMLElement} line */
function anchorOf(line) {
  const file = line.closest("details") ?? line;
  const code = all(".line", HTMLElement, file).map((each) => JSON.parse(each.dataset.code ?? ""));
  const index = Number(line.firstElementChild?.textContent) - 1;
  return {
    file: JSON.parse(file.dataset.file ?? ""),
    line: index + 1,
    code: code[index],
    above: code.slice(0, index).reverse().slice(0, MAX_NEIGHBOURS),
    below: code.slice(index + 1).slice(0, MAX_NEIGHBOURS),
  };
}

/** @param {HTMLElement} under A line, or the comment that is to be changed. */
function startNote(under) {
  const { key = JSON.stringify(crypto.randomUUID().slice(0, 8)), was = "null" } = under.dataset;
  const form = noteForm();
  form.id = `form-note-${JSON.parse(key)}`;
  Object.assign(form.dataset, { key, was });
  if (drafts.has(form.id)) return draftOf(form);
  const note = JSON.parse(was);
  return Object.assign(draftOf(form), {
    under: under.id,
    at: note ? note.at : anchorOf(under),
    values: { text: note?.text ?? "", deduction: String(note?.deduction ?? "") },
  });
}

/** Each comment has a form of its own, so that none takes another's words. @param {HTMLElement} under */
function compose(under) {
  for (const [id, draft] of drafts)
    if (draft.under && draft.stage === "untouched") drafts.delete(id);
  const unsent = [...drafts.values()].find(
    (draft) => draft.under === under.id && ["typed", "refused"].includes(draft.stage),
  );
  const { form } = unsent ?? startNote(under);
  draw();
  document.getElementById(form.id)?.querySelector("textarea")?.focus();
}

document.addEventListener("click", (event) => {
  const line = around(event, "#source .line");
  const note = around(event, "[data-reword]") && around(event, ".remark");
  if (line) moveTo(lines.indexOf(line));
  if (line && around(event, ".line > a")) compose(line);
  if (note) compose(note);
  const finding = around(event, "[data-place]");
  if (finding) showFinding(finding);
});
document.addEventListener("drawn", () => {
  lines = all("#source .line", HTMLElement);
  cursor = Math.min(cursor, lines.length - 1);
  lines[cursor]?.classList.add("cursor");
});
keys.set("j", () => moveTo(cursor + 1));
keys.set("k", () => moveTo(cursor - 1));
keys.set("]", () => jump(1));
keys.set("[", () => jump(-1));
keys.set("c", () => lines[cursor] && compose(lines[cursor]));

const first =
  document.querySelector(".mistake[aria-current] [data-place]") ??
  document.querySelector(".mistake:has(.error) [data-place]");
if (first instanceof HTMLElement) showFinding(first);
if (cursor < 0) jump(1);

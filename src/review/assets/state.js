// All that the page is drawn from: the server's last page, which shows what is stored, and the
// marker's drafts, which lie over it. A save sends a draft, and never what a field happens to hold.

import { morph } from "./morph.js";
import { all, one } from "./page.js";

/**
 * @typedef {object} Draft
 * @property {HTMLFormElement} form A copy, to show if the stored page has no such form.
 * @property {string} [under] The id of the element that such a form follows.
 * @property {object} [at] The line that a comment is on.
 * @property {string} files The version of the submission that the marker saw.
 * @property {unknown} was The mark that they saw.
 * @property {Record<string, string>} values By field. A change replaces the whole object.
 * @property {"untouched" | "typed" | "sending" | "refused" | "saved"} stage
 *   One that is saved stays until the stored page has caught up with it.
 * @property {string} [problem] Why it was refused.
 * @property {DOMStringMap} [choice] What the button that sent it asks for.
 */

const desk = document.getElementById("desk");
let stored = desk && copyOf(desk);

/** By the id of the form. @type {Map<string, Draft>} */
export const drafts = new Map();

/** What became of the requests. `failure` is of one that has no draft to show it. */
export const progress = { waiting: 0, doing: "", outcome: "", failure: "", behind: "" };

export const student = desk?.dataset.student;
export const shownFiles = () => desk?.dataset.files ?? "";

/** @template {Node} T @param {T} node */
export function copyOf(node) {
  return /** @type {T} */ (node.cloneNode(true));
}

/** @param {HTMLFormElement} form */
export const fieldsOf = (form) => [
  ...all("input", HTMLInputElement, form),
  ...all("textarea", HTMLTextAreaElement, form),
  ...all("select", HTMLSelectElement, form),
];

/** It comes as JSON, since a page's text has its control characters replaced. @param {HTMLElement} field */
export const storedValue = (field) => String(JSON.parse(field.dataset.value ?? "null") ?? "");

/** Whether a form is one field, which saves itself. @param {HTMLFormElement} form */
export const isField = (form) => form.classList.contains("field");

/** @param {Draft} draft */
export const isUnsaved = (draft) => !["untouched", "saved"].includes(draft.stage);

export const firstProblem = () =>
  progress.failure || [...drafts.values()].find((draft) => draft.stage === "refused")?.problem;

/** An empty form for a comment on a line, with the deductions that there are. */
export function noteForm() {
  const template = one("#note-form", HTMLTemplateElement, stored ?? document);
  return copyOf(one("form", HTMLFormElement, template.content));
}

/** @param {unknown} error */
export function reasonOf(error) {
  if (error instanceof TypeError) return "cugrade review does not answer";
  return (error instanceof Error ? error.message : String(error)).replace(/`(.*?)`/g, "“$1”");
}

/** @param {string} id That of a form which is done with. */
export function fold(id) {
  const around = document.getElementById(id)?.closest("details:not(.listing)");
  around?.removeAttribute("open");
}

/** Asks what is stored, and draws the page from that. */
export async function refresh() {
  if (!desk) return;
  try {
    const response = await fetch(location.href);
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    stored = one("#desk", HTMLElement, new DOMParser().parseFromString(text, "text/html"));
  } catch (error) {
    progress.behind = reasonOf(error);
    return;
  }
  progress.behind = "";
  if (stored.dataset.files !== shownFiles())
    progress.outcome = `${progress.outcome || "Updated"}; this is a new version of their work`;
  for (const [id, draft] of drafts) {
    if (draft.stage !== "saved") continue;
    if (isField(draft.form)) draft.stage = "untouched";
    else {
      drafts.delete(id);
      fold(id);
    }
  }
  draw();
}

export function draw() {
  if (!desk || !stored) return;
  const wanted = copyOf(stored);
  const find = (id = "") => (id ? wanted.querySelector(`#${CSS.escape(id)}`) : null);
  for (const [id, draft] of drafts) {
    if (find(id) || (isField(draft.form) && !isUnsaved(draft))) continue;
    const form = copyOf(draft.form);
    const deductions = form.querySelector("select[name=deduction]");
    deductions?.replaceWith(one("select", HTMLSelectElement, noteForm()));
    // A line's id is another line's in a new version.
    const under = draft.files === wanted.dataset.files && find(draft.under);
    if (under) under.after(form);
    else find("notes")?.append(form);
  }
  morph(desk, wanted);
  showState();
  document.dispatchEvent(new Event("drawn"));
}

/** The part of drawing that is quick enough for each key: the fields and the status. */
export function showState() {
  for (const form of all("form[data-kind]", HTMLFormElement)) showForm(form);
  const [text, tone] = status();
  const output = one("#status", HTMLOutputElement);
  if (output.value !== text) output.value = text;
  output.className = text && `pill ${tone}`;
  document.body.ariaBusy = String(progress.waiting > 0);
}

/** @param {HTMLFormElement} form */
function showForm(form) {
  const isLeft = isField(form) && !form.contains(document.activeElement);
  if (isLeft && drafts.get(form.id)?.stage === "untouched") drafts.delete(form.id);
  const draft = drafts.get(form.id);
  // An untouched draft keeps the space that was just typed, but gives way to someone else's mark.
  const isOvertaken =
    draft?.stage === "untouched" &&
    isField(form) &&
    draft.was !== JSON.parse(form.dataset.was ?? "");
  const isRefused = draft?.stage === "refused";
  for (const field of fieldsOf(form)) {
    const value = draft && !isOvertaken ? draft.values[field.name] : storedValue(field);
    field.ariaInvalid = isRefused ? "true" : null;
    if (field.value === value) continue;
    field.value = value;
    if (field instanceof HTMLInputElement && field === document.activeElement) field.select();
  }
  const problem = one(".problem", HTMLElement, form);
  problem.hidden = !isRefused;
  if (!isRefused) return;
  const isScore = form.dataset.kind === "score";
  const standing = isScore ? ` Stored: ${storedValue(fieldsOf(form)[0]) || "nothing"}.` : "";
  const words = `Not saved: ${draft.problem?.replace(/\.$/, "")}.${standing}`;
  one("span", HTMLElement, problem).textContent = words;
}

/** It says "Saved" only if everything on the page is. */
function status() {
  const { waiting, doing, outcome, behind } = progress;
  if (firstProblem()) return [`Not saved: ${firstProblem()}`, "failed"];
  if (waiting > 0) return [doing, "skipped"];
  if ([...drafts.values()].some(isUnsaved)) return ["Not saved yet", "warning"];
  if (behind)
    return [`${outcome ? `${outcome}, but this` : "This"} page is behind: ${behind}`, "failed"];
  return [outcome, "passed"];
}

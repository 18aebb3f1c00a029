// Turns what is typed into drafts, and drafts into saves.

import { around, one } from "./page.js";
import { askWhose, Conflict, inTurn, post } from "./saving.js";
import {
  copyOf,
  drafts,
  draw,
  fieldsOf,
  fold,
  isField,
  progress,
  reasonOf,
  shownFiles,
  showState,
  storedValue,
} from "./state.js";

/** @typedef {import("./state.js").Draft} Draft */

/** A comment is saved after this pause. A score is not, since the 1 of 15 is nobody's mark. */
const PAUSE_MS = 700;

/** @param {string} text */
function points(text) {
  if (/^-?(\d+([.,]\d{0,2})?|[.,]\d\d?)$/.test(text.trim())) return Number(text.replace(",", "."));
  throw new Error(`“${text}” is not a number such as 4 or 4.25`);
}

/** The mark of each kind of form. @type {Record<string, (values: Draft["values"], draft: Draft) => unknown>} */
const READERS = {
  score: ({ text }) => (text.trim() ? points(text) : null),
  comment: ({ text }) => text.trim() || null,
  "rubric-comment": ({ text }) => text.trim() || null,
  excuse: ({ reason }) => reason,
  note: ({ text, deduction }, { at }) => ({
    at,
    deduction: Number(deduction) || undefined,
    text: text.trim() || undefined,
  }),
  deduction: (values) => ({
    text: values.text,
    points: Math.abs(points(values.points)),
    rubric: values.rubric || null,
  }),
  patch: ({ text, reason, penalty }) => ({ text, reason, penalty: Math.abs(points(penalty)) }),
};

/** The form's draft, which starts from what is stored. @param {HTMLFormElement} form */
export function draftOf(form) {
  /** @type {Draft} */
  const draft = drafts.get(form.id) ?? {
    form: copyOf(form),
    files: shownFiles(),
    was: JSON.parse(form.dataset.was ?? ""),
    values: Object.fromEntries(fieldsOf(form).map((field) => [field.name, storedValue(field)])),
    stage: "untouched",
  };
  drafts.set(form.id, draft);
  return draft;
}

/** Saves the draft as it is at this moment. @param {Draft} draft */
export function send(draft) {
  const { values, choice = {} } = draft;
  draft.stage = "sending";
  inTurn(async () => {
    if (drafts.get(draft.form.id) !== draft) return;
    try {
      await store(draft, values, choice);
      if (draft.values === values) draft.stage = "saved";
    } catch (error) {
      if (draft.values !== values) return;
      Object.assign(draft, { stage: "refused", problem: reasonOf(error) });
      document.getElementById(draft.form.id)?.closest("details")?.setAttribute("open", "");
    }
  });
}

/** @param {Draft} draft @param {Draft["values"]} values @param {DOMStringMap} choice */
async function store(draft, values, { action = "", holders = "[]" }) {
  const { kind = "", key = "", title = "" } = draft.form.dataset;
  const now = action.includes("remove") ? null : READERS[kind](values, draft);
  const swap = { key: JSON.parse(key), was: draft.was, now };
  for (;;) {
    try {
      if (action.includes("all")) await post("excuse-all", swap, draft.files);
      else if (kind === "patch") await post(kind, swap, draft.files);
      else if (kind === "deduction")
        await post(kind, { ...swap, holders: JSON.parse(holders) }, draft.files);
      else await post("marks", [{ [kind]: swap }], draft.files);
      // A new deduction's form goes on to the next new one, and the server works out a patch.
      if (swap.key !== null && kind !== "patch") draft.was = now;
      return;
    } catch (error) {
      if (!(error instanceof Conflict)) throw error;
      const whose = await askWhose(title, error, now);
      if (!whose) throw error;
      swap.was = error.theirs;
      if (whose === "yours") continue;
      progress.outcome = "Kept theirs";
      drafts.delete(draft.form.id);
      return;
    }
  }
}

/** @param {Event} event */
function formOf(event) {
  const form = around(event, "form[data-kind]");
  return form instanceof HTMLFormElement ? form : null;
}

/** @param {HTMLFormElement} form */
function sendIfTyped(form) {
  const draft = drafts.get(form.id);
  if (draft?.stage === "typed") send(draft);
}

/** The next key is then a command again. */
const leaveForm = () => one("#source", HTMLElement).focus({ preventScroll: true });

/** @param {HTMLFormElement} form */
function discard(form) {
  drafts.delete(form.id);
  leaveForm();
  fold(form.id);
  draw();
}

let pause = 0;
document.addEventListener("input", (event) => {
  const form = formOf(event);
  const field = form && fieldsOf(form).find((each) => each === event.target);
  if (!form || !field) return;
  // A browser that restores a field sends this event too, though nobody has typed.
  if (event instanceof InputEvent || field === document.activeElement) {
    const draft = draftOf(form);
    draft.values = { ...draft.values, [field.name]: field.value };
    draft.stage = "typed";
    clearTimeout(pause);
    if (isField(form) && form.dataset.kind !== "score")
      pause = setTimeout(() => sendIfTyped(form), PAUSE_MS);
  }
  showState();
});
// A mark that arrives while the marker is in its field was not what they meant to replace.
document.addEventListener("focusin", (event) => {
  const form = formOf(event);
  if (form && isField(form)) draftOf(form);
});
document.addEventListener("focusout", (event) => {
  const form = formOf(event);
  if (!form || !isField(form)) return;
  sendIfTyped(form);
  showState();
});
document.addEventListener("submit", (event) => {
  const form = formOf(event);
  if (!form) return;
  event.preventDefault();
  if (isField(form)) return sendIfTyped(form);
  const button = event.submitter;
  if (button?.dataset.question && !confirm(button.dataset.question)) return;
  const draft = draftOf(form);
  draft.choice = { action: button?.getAttribute("value") ?? "", holders: button?.dataset.holders };
  leaveForm();
  send(draft);
});
document.addEventListener("click", (event) => {
  const form = formOf(event);
  if (form && around(event, "[data-discard]")) discard(form);
  if (form && around(event, "[data-retry]")) send(draftOf(form));
});
document.addEventListener("keydown", (event) => {
  const form = formOf(event);
  if (!form) return;
  const isNote = form.dataset.kind === "note";
  const draft = drafts.get(form.id);
  if (event.key === "Escape" && isNote && (draft?.stage === "untouched" || !draft?.values.text))
    discard(form);
  // Enter sends a form from its inputs, but a browser would open a list, or start a new line.
  const sends = around(event, isNote ? "select, textarea" : "select");
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !sends) return;
  event.preventDefault();
  form.requestSubmit();
});

// The marks beside a student's code: fields that save themselves, buttons, and small forms.

import { hasDraftNote } from "./lines.js";
import { all, around, keys, one } from "./page.js";
import { inTurn, refresh, save } from "./saving.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement} Field */

const PAUSE_MS = 700;

/** @param {string} selector @returns {Field[]} */
const fields = (selector) => [
  ...all(selector, HTMLInputElement),
  ...all(selector, HTMLTextAreaElement),
];
const marks = fields("[data-kind]");
const scores = all("[data-kind=score]:enabled", HTMLInputElement);
/** What each field held when it was last in step with the server. @type {Map<Field, string>} */
const settled = new Map();

/** @param {unknown} text */
function points(text) {
  const number = Number(String(text).replace(",", "."));
  if (!Number.isFinite(number)) throw new Error(`“${text}” is not a number`);
  return Math.round(number * 100) / 100;
}

/** Whether this is the field of a manual rubric that has no mark. @param {HTMLInputElement} score */
const awaitsMark = (score) =>
  "full" in score.dataset &&
  score.value === "" &&
  score.nextElementSibling?.hasAttribute("data-unmarked");

/** @param {Field} field */
function showStored(field) {
  field.value = String(JSON.parse(field.dataset.was ?? "") ?? "");
  settled.set(field, field.value);
}

/** @param {Field} field */
function saveField(field) {
  inTurn(async () => {
    const { kind = "", key, was = "" } = field.dataset;
    const typed = field.value;
    field.ariaInvalid = typed === settled.get(field) ? null : "true";
    if (!field.ariaInvalid) return;
    const now = typed.trim() === "" ? null : kind === "score" ? points(typed) : typed.trim();
    const swap = { key, was: JSON.parse(was), now };
    const stands = await save("marks", [{ [kind]: swap }], swap);
    field.dataset.was = JSON.stringify(stands ? now : swap.was);
    field.ariaInvalid = null;
    if (stands) settled.set(field, typed);
    else showStored(field);
    await refresh();
  });
}

/** @param {HTMLFormElement} form @param {string} choice The value of the button that was pressed. */
async function saveForm(form, choice) {
  const { route = "", key = "", was = "" } = form.dataset;
  const given = Object.fromEntries(new FormData(form));
  /** @type {Record<string, () => unknown>} */
  const readers = {
    excuse: () => given.reason,
    deduction: () => ({
      text: given.text,
      points: Math.abs(points(given.points)),
      rubric: given.rubric || null,
    }),
    patch: () => ({
      text: given.text,
      reason: given.reason,
      penalty: Math.abs(points(given.penalty)),
    }),
  };
  const swap = {
    key: JSON.parse(key),
    was: JSON.parse(was),
    now: choice.includes("remove") ? null : readers[route](),
  };
  if (choice.includes("all"))
    await save("excuse-all", { ...swap, was: swap.now ? null : swap.was });
  else if (route === "excuse") await save("marks", [{ excuse: swap }], swap);
  else await save(route, swap, swap);
  delete form.dataset.draft;
  form.reset();
  form.closest("details")?.removeAttribute("open");
  await refresh();
}

/** Text reaches a form as JSON, since the page's own text has its control characters replaced. */
function fillForms() {
  for (const field of fields("form [data-value]")) {
    field.defaultValue = JSON.parse(field.dataset.value ?? "");
    delete field.dataset.value;
  }
}

/** @param {string} key */
function focusOn(key) {
  const [place] = all(`[data-focus=${key}]`, HTMLElement);
  place?.closest("details")?.setAttribute("open", "");
  (place?.querySelector("input") ?? place)?.focus();
}

for (const field of marks) {
  showStored(field);
  let pause = 0;
  field.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(() => saveField(field), PAUSE_MS);
  });
  field.addEventListener("blur", () => field.value !== settled.get(field) && saveField(field));
}
scores.forEach((score, index) => {
  score.addEventListener("focus", () => score.select());
  score.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const next = scores.slice(index + 1).find(awaitsMark);
    if (next) next.focus();
    else score.blur();
  });
});
document.addEventListener("input", (event) =>
  around(event, "form[data-route]")?.setAttribute("data-draft", ""),
);
document.addEventListener("keydown", (event) => {
  // Enter sends a form from its other fields, but a browser would open the list here.
  const list = around(event, "form[data-route] select");
  if (event.key !== "Enter" || !(list instanceof HTMLSelectElement)) return;
  event.preventDefault();
  list.form?.requestSubmit();
});
document.addEventListener("submit", (event) => {
  const form = around(event, "form[data-route]");
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const choice = event.submitter?.getAttribute("value") ?? "";
  one("#source", HTMLElement).focus({ preventScroll: true });
  inTurn(() => saveForm(form, choice));
});
document.addEventListener("click", (event) => {
  const button = around(event, "[data-edits]");
  if (button) {
    inTurn(async () => {
      // An earlier save may have replaced the button, and what it would do.
      const current = document.getElementById(button.id) ?? button;
      await save("marks", JSON.parse(current.dataset.edits ?? ""));
      await refresh();
    });
  }
  if (around(event, "#full-marks")) {
    inTurn(async () => {
      for (const score of scores.filter(awaitsMark)) {
        score.value = score.dataset.full ?? "";
        saveField(score);
      }
    });
  }
});
document.addEventListener("refreshed", fillForms);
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
window.addEventListener("beforeunload", (event) => {
  const isUnsaved = marks.some((field) => field.value !== settled.get(field));
  if (isUnsaved || hasDraftNote() || document.querySelector("form[data-draft]"))
    event.preventDefault();
});
keys.set("s", () => (scores.find(awaitsMark) ?? scores[0])?.focus());
for (const key of "deow") keys.set(key, () => focusOn(key));

fillForms();
document.querySelector(".mistake[aria-current]")?.scrollIntoView({ block: "nearest" });
// "Next unmarked" has an address that would lead to someone else the next time.
if (!location.pathname.endsWith("student")) {
  const student = one("#desk", HTMLElement).dataset.student ?? "";
  history.replaceState(null, "", `student?id=${encodeURIComponent(student)}`);
}
// A PDF can read its own address, so it is shown from one that lacks the token.
for (const frame of all("[data-pdf]", HTMLIFrameElement)) {
  fetch(frame.dataset.pdf ?? "").then(async (response) => {
    const pdf = new Blob([await response.arrayBuffer()], { type: "application/pdf" });
    frame.src = `${URL.createObjectURL(pdf)}#navpanes=0&view=FitH`;
  });
}

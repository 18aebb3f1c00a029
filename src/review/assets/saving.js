// Sends changes one at a time, and draws the page anew after each, whatever became of it.

import { around, one } from "./page.js";
import {
  drafts,
  firstProblem,
  isUnsaved,
  progress,
  reasonOf,
  refresh,
  shownFiles,
  showState,
  student,
} from "./state.js";

let queue = Promise.resolve();
/** The link that was followed while saves were waiting. */
let destination = "";

/** Someone else has changed a mark since the marker saw it. */
export class Conflict extends Error {
  /** @param {{ theirs: unknown, by: string | null }} stored */
  constructor({ theirs, by }) {
    super(`${by ?? "someone else"} has changed that mark`);
    this.theirs = theirs;
    this.by = by;
  }
}

/** Runs after every earlier task. @param {() => Promise<void>} task */
export function inTurn(task, doing = "Saving…") {
  if (progress.waiting === 0 && doing) progress.failure = "";
  progress.waiting += 1;
  progress.doing = doing;
  showState();
  queue = queue
    .then(task)
    .catch((error) => {
      progress.failure = reasonOf(error);
    })
    .then(refresh)
    .finally(() => {
      progress.waiting -= 1;
      showState();
      if (progress.waiting > 0) return;
      if (destination && !firstProblem()) location.assign(destination);
      destination = "";
    });
  return queue;
}

/** @param {string} route @param {unknown} change @param {string} files The version that was seen. */
export async function post(route, change, files) {
  progress.outcome = "";
  const response = await fetch(route, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ student, files, change }),
  });
  if (response.status === 409) throw new Conflict(await response.json());
  if (!response.ok) throw new Error(await response.text());
  progress.outcome = await response.text();
}

/**
 * Shows both marks, and gives "theirs", "yours", or nothing if the marker chose neither.
 * @param {string} title @param {Conflict} conflict @param {unknown} yours
 * @returns {Promise<string>}
 */
export function askWhose(title, { theirs, by }, yours) {
  const dialog = one("#conflict", HTMLDialogElement);
  one("#conflict-title", HTMLElement).textContent = title;
  one("#conflict-by", HTMLElement).textContent = by ? `Theirs (${by})` : "Theirs";
  one("#conflict-theirs", HTMLElement).textContent = describe(theirs);
  one("#conflict-yours", HTMLElement).textContent = describe(yours);
  dialog.returnValue = "";
  dialog.showModal();
  // The marker may be typing, and a key meant for the field must not choose for them.
  one("h2", HTMLElement, dialog).focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true });
  });
}

/** @param {unknown} mark */
function describe(mark) {
  if (mark === null) return "nothing";
  if (typeof mark !== "object") return String(mark);
  const isPatch = "penalty" in mark;
  const told = ([name, value] = ["", null]) =>
    value != null && typeof value !== "object" && !(isPatch && name === "text");
  return Object.entries(mark)
    .filter(told)
    .map(([name, value]) => `${name}: ${value}`)
    .join("\n");
}

document.addEventListener("click", (event) => {
  if (around(event, "#grade-again")) {
    inTurn(async () => {
      await post("grade", null, shownFiles());
      if (!student) location.reload();
    }, "Grading…");
  }
  // A link waits for every save, so that none is cut off and "next unmarked" knows of them.
  const link = around(event, "a[href]:not([download])");
  if (link instanceof HTMLAnchorElement && progress.waiting > 0) {
    event.preventDefault();
    destination = link.href;
  }
});
// A page that comes back from another tab, or from the browser's memory, may be out of date.
document.addEventListener("visibilitychange", () => {
  if (student && !document.hidden && progress.waiting === 0) inTurn(async () => {}, "");
});
window.addEventListener("pageshow", (event) => event.persisted && location.reload());
window.addEventListener("beforeunload", (event) => {
  const isSaving = student && progress.waiting > 0 && progress.doing;
  if (isSaving || [...drafts.values()].some(isUnsaved)) event.preventDefault();
});

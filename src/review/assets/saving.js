// Sends changes one at a time, shows what became of each, and keeps the page in step.

import { all, around, one } from "./page.js";

/** @typedef {{ key: unknown, was: unknown, now: unknown }} Swap */

const status = one("#status", HTMLOutputElement);
const seen = document.getElementById("desk")?.dataset;
let queue = Promise.resolve();
let waiting = 0;

/** @param {string} text @param {"passed" | "failed" | "skipped"} tone */
function say(text, tone) {
  status.value = text;
  status.className = `pill ${tone}`;
}

/** Runs after every earlier save, so that it sees what they stored. @param {() => Promise<void>} task */
export function inTurn(task) {
  waiting += 1;
  document.body.ariaBusy = "true";
  queue = queue
    .then(task)
    .catch((error) => {
      const isOffline = error instanceof TypeError;
      say(`Not saved: ${isOffline ? "cugrade review does not answer" : error.message}`, "failed");
    })
    .finally(() => {
      waiting -= 1;
      document.body.ariaBusy = String(waiting > 0);
    });
}

/**
 * Saves a change, and gives whether it was ours that stood. If someone else's did, `swap.was` is
 * then their mark.
 * @param {string} route
 * @param {unknown} change
 * @param {Swap} [swap] The part of `change` that the marker may insist on.
 * @returns {Promise<boolean>}
 */
export async function save(route, change, swap) {
  say("Saving…", "skipped");
  const response = await fetch(route, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ student: seen?.student, files: seen?.files, change }),
  });
  if (response.status === 409) {
    const { theirs, by } = await response.json();
    if (swap) swap.was = theirs;
    if (swap && (await insists(theirs, by, swap.now))) return save(route, change, swap);
    say("Someone else changed that; their mark stands", "skipped");
    return false;
  }
  if (!response.ok) throw new Error(await response.text());
  say(await response.text(), "passed");
  return true;
}

/** @param {unknown} theirs @param {string | null} by @param {unknown} yours */
function insists(theirs, by, yours) {
  const dialog = one("#conflict", HTMLDialogElement);
  one("#conflict-by", HTMLElement).textContent = by ? `Theirs (${by})` : "Theirs";
  one("#conflict-theirs", HTMLElement).textContent = describe(theirs);
  one("#conflict-yours", HTMLElement).textContent = describe(yours);
  dialog.returnValue = "";
  dialog.showModal();
  // The marker may be typing, and a key meant for the field must not choose for them.
  one("h2", HTMLElement, dialog).focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yours"), { once: true });
  });
}

/** @param {unknown} mark */
function describe(mark) {
  if (mark === null) return "nothing";
  if (typeof mark !== "object") return String(mark);
  const isPatch = "penalty" in mark;
  const told = ([name, value] = ["", null]) =>
    value !== null && typeof value !== "object" && !(isPatch && name === "text");
  return Object.entries(mark)
    .filter(told)
    .map(([name, value]) => `${name}: ${value}`)
    .join("\n");
}

/** Replaces the parts of the page that show what is stored, except where the marker is typing. */
export async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement?.id ?? "";
  for (const old of all("[data-live]", HTMLElement)) {
    const part = fresh.getElementById(old.id);
    if (!part) continue;
    for (const draft of all("form[data-draft]", HTMLFormElement, old)) {
      const folded = draft.closest("details");
      if (folded) fresh.getElementById(folded.id)?.replaceWith(folded);
    }
    if (old instanceof HTMLSelectElement && part instanceof HTMLSelectElement)
      part.value = old.value;
    old.replaceWith(part);
  }
  document.getElementById(focused)?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("refreshed"));
}

document.addEventListener("click", (event) => {
  if (around(event, "#grade-again")) {
    inTurn(async () => {
      const grading = save("grade", null);
      say("Grading…", "skipped");
      await grading;
      location.reload();
    });
  }
  // A link waits for the saves before it, so that "next unmarked" knows of them.
  const link = around(event, "a[href]");
  if (link instanceof HTMLAnchorElement && waiting > 0) {
    event.preventDefault();
    inTurn(async () => {
      if (!status.classList.contains("failed")) location.assign(link.href);
    });
  }
});

// Progressive enhancement for every page. Each page also works without this script.
"use strict";

const localTimeFormat = new Intl.DateTimeFormat(undefined, {
  weekday: "short", day: "numeric", month: "short", year: "numeric",
  hour: "numeric", minute: "2-digit", timeZoneName: "short",
});
for (const time of document.querySelectorAll("time[datetime]")) {
  time.title = time.textContent;
  time.textContent = localTimeFormat.format(new Date(time.dateTime));
}

for (const countdown of document.querySelectorAll("[data-until]")) {
  const updateCountdown = () => {
    const minutes = (new Date(countdown.dataset.until) - Date.now()) / 60000;
    const [unitMinutes, unit] = minutes >= 2880 ? [1440, "day"] : minutes >= 120 ? [60, "hour"] : [1, "minute"];
    const count = Math.floor(minutes / unitMinutes);
    const remaining = count ? `${count} ${unit}${count === 1 ? "" : "s"} left` : "Under a minute left";
    countdown.textContent = minutes > 0 ? remaining : "Closed";
  };
  updateCountdown();
  setInterval(updateCountdown, 5000);
}

for (const select of document.querySelectorAll("select[data-detect-zone]")) {
  const zone = localTimeFormat.resolvedOptions().timeZone;
  if ([...select.options].some((option) => option.value === zone)) select.value = zone;
}

// A field marked data-when="kind=series number" is visible only while `kind` has one of those values.
for (const input of document.querySelectorAll("[data-when]")) {
  const [name, values] = input.dataset.when.split("=");
  const updateVisibility = () => {
    input.closest(".field").hidden = !values.split(" ").includes(input.form.elements[name].value);
  };
  input.form.addEventListener("change", updateVisibility);
  updateVisibility();
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".input-group button")) return;
  const input = target.parentElement.querySelector("input");
  input.select();
  if (!navigator.clipboard) return; // Available only over HTTPS and on localhost; elsewhere the text stays selected.
  await navigator.clipboard.writeText(input.value);
  target.textContent = "Copied";
});

// Drafts. The edited fields inside an element marked data-draft are kept in localStorage until they are submitted.

const DRAFT_PREFIX = `forescore-draft ${document.body.dataset.user ?? ""} `;
const SUBMITTED_DRAFTS_KEY = "forescore-submitted-drafts";
const DRAFT_LIFETIME_MS = 30 * 24 * 3600 * 1000;

/** Return `action()`, or undefined if the browser has storage disabled or full. */
function tryStorage(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function deleteDrafts(predicate) {
  tryStorage(() => Object.keys(localStorage)
    .filter((key) => key.startsWith("forescore-draft ") && predicate(key, JSON.parse(localStorage[key])))
    .forEach((key) => localStorage.removeItem(key)));
}

const isCheckable = (control) => control.type === "checkbox" || control.type === "radio";

/** Return the values of same-named `controls` as JSON, as a form would post them. */
function serializeControls(controls) {
  return JSON.stringify(controls.flatMap((control) => {
    if (control.selectedOptions) return [...control.selectedOptions].map((option) => option.value);
    return isCheckable(control) && !control.checked ? [] : [control.value];
  }));
}

function restoreControls(controls, serialized) {
  const values = JSON.parse(serialized);
  controls.forEach((control, index) => {
    if (control.options) for (const option of control.options) option.selected = values.includes(option.value);
    else if (isCheckable(control)) control.checked = values.includes(control.value);
    else control.value = values[index] ?? "";
  });
}

class Draft {
  constructor(element) {
    this.element = element;
    this.form = element.closest("form");
    this.key = `${DRAFT_PREFIX}${location.pathname}${location.search} ${element.dataset.draft}`;
    this.controls = new Map();
    for (const control of element.querySelectorAll("input[name], select[name], textarea[name]")) {
      if (control.matches("[type=password], [type=file], [type=hidden], [type=submit], [data-no-draft]")) continue;
      this.controls.set(control.name, [...(this.controls.get(control.name) ?? []), control]);
    }
    // The version that the edits started from travels with them, so that the server detects a stale draft.
    this.baseInput = element.querySelector("[data-draft-base]");
    this.initialValues = new Map([...this.controls].map(([name, controls]) => [name, serializeControls(controls)]));
    this.values = {};
  }

  /** Apply the stored draft. Return whether that changed a field. */
  restore() {
    const stored = tryStorage(() => JSON.parse(localStorage.getItem(this.key)));
    this.values = stored?.values ?? {};
    const changedNames = Object.keys(this.values).filter((name) =>
      this.controls.get(name)?.[0].disabled === false && this.values[name] !== this.initialValues.get(name));
    // A page that reports conflicts has the base that resolves them.
    const hasConflicts = this.element.querySelector(".conflicts");
    if (changedNames.length && this.baseInput && !hasConflicts) this.baseInput.value = stored.base;
    for (const name of changedNames) restoreControls(this.controls.get(name), this.values[name]);
    for (const name of changedNames) {
      const [control] = this.controls.get(name);
      control.closest("details")?.setAttribute("open", "");
      control.dispatchEvent(new Event("change", { bubbles: true }));
    }
    if (stored && hasConflicts) this.save();
    return changedNames.length > 0;
  }

  save() {
    for (const [name, controls] of this.controls) {
      const value = serializeControls(controls);
      if (name in this.values || value !== this.initialValues.get(name)) this.values[name] = value;
    }
    const stored = { values: this.values, base: this.baseInput?.value, savedAt: Date.now() };
    tryStorage(() => localStorage.setItem(this.key, JSON.stringify(stored)));
  }
}

/** Delete the drafts that the previous page submitted, if this page is the redirect that confirms them. */
function deleteSubmittedDrafts() {
  const submittedKeys = tryStorage(() => JSON.parse(sessionStorage.getItem(SUBMITTED_DRAFTS_KEY))) ?? [];
  tryStorage(() => sessionStorage.removeItem(SUBMITTED_DRAFTS_KEY));
  const [navigation] = performance.getEntriesByType("navigation");
  const isConfirmed = navigation?.redirectCount > 0 && document.querySelector(".alert.success, [data-saved]");
  deleteDrafts((key, { savedAt }) =>
    (isConfirmed && submittedKeys.includes(key)) || Date.now() - savedAt > DRAFT_LIFETIME_MS);
}

function deleteFormDrafts(form) {
  deleteDrafts((key) => getFormDrafts(form).some((draft) => draft.key === key));
}

function showRestoredNotice(form) {
  const notice = Object.assign(document.createElement("p"), { className: "alert warning row justify-between", role: "status" });
  const button = Object.assign(document.createElement("button"), { type: "button", className: "button secondary small" });
  button.textContent = "Discard";
  button.addEventListener("click", () => {
    if (!confirm("Discard what you typed?")) return;
    deleteFormDrafts(form);
    location.replace(location.pathname + location.search);
  });
  notice.append("What you typed earlier is restored. It has not been submitted yet.", button);
  form.prepend(notice);
}

deleteSubmittedDrafts();
const drafts = [...document.querySelectorAll("[data-draft]")].map((element) => new Draft(element));
const getFormDrafts = (form) => drafts.filter((draft) => draft.form === form);
for (const form of new Set(drafts.filter((draft) => draft.restore()).map((draft) => draft.form))) {
  showRestoredNotice(form);
}
for (const draft of drafts) {
  for (const type of ["input", "change"]) draft.element.addEventListener(type, () => draft.save());
}
for (const link of document.querySelectorAll("[data-discard-draft]")) {
  link.addEventListener("click", () => deleteFormDrafts(link.closest("form")));
}

// Submitting. A form is locked while its request is in flight. The lock expires, since a download loads no page.

const SUBMIT_LOCK_MS = 10000;

document.addEventListener("submit", (event) => {
  const form = event.target, question = event.submitter?.dataset.confirm;
  if (form.getAttribute("aria-busy") || (question && !confirm(question))) event.preventDefault();
  if (event.defaultPrevented || form.getAttribute("method")?.toLowerCase() !== "post") return;
  form.setAttribute("aria-busy", "true");
  setTimeout(() => form.removeAttribute("aria-busy"), SUBMIT_LOCK_MS);
  // The next person at this computer must not find an unsent forecast.
  if (form.matches("[data-sign-out]")) deleteDrafts((key) => key.startsWith(DRAFT_PREFIX));
  const keys = getFormDrafts(form).map((draft) => draft.key);
  tryStorage(() => sessionStorage.setItem(SUBMITTED_DRAFTS_KEY, JSON.stringify(keys)));
});
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.removeAttribute("aria-busy");
});

// A browser cannot focus an invalid field inside a closed <details>.
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
document.querySelector(".sheet-errors, input[aria-invalid], select[aria-invalid], textarea[aria-invalid]")?.focus();

if (document.querySelector("[data-reload]")) setTimeout(() => location.reload(), 2000);

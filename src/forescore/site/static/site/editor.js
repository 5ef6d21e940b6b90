// The forecast editor, and the page that has one per question. Needs cells.js and plot.js.
"use strict";

const SLIDER_THUMB_PX = 24;
const selectAll = (root, selector) => [...root.querySelectorAll(selector)];
const isFilled = (input) => input.value.trim() !== "";

class Editor {
  constructor(element) {
    this.element = element;
    this.periods = selectAll(element, "[data-period]");
    this.grid = this.periods.map((period) => selectAll(period, "[data-cell]"));
    this.cells = this.grid.flat();
    this.status = element.querySelector("[data-status]");
    this.helpText = this.status.textContent;
    this.undoStack = [];
    this.undoButton = element.querySelector("[data-undo]");
    this.undoButton.addEventListener("click", () => this.undoEdit());
    const container = element.querySelector(".plot");
    if (container) {
      container.hidden = false;
      const data = JSON.parse(element.querySelector("script").textContent);
      this.plot = new Plot(container, data, this.grid, () => this.saveUndoState(this.cells));
    }
    for (const row of selectAll(element, ".probability-row")) this.linkSlider(row);
    element.addEventListener("paste", (event) => this.pasteCells(event));
    element.addEventListener("input", ({ target }) => {
      // An error about a total or an order marks one cell, but any cell of its period may fix it.
      const scope = target.closest(".query") ? this.cells : this.grid.find((row) => row.includes(target));
      for (const input of scope ?? []) input.removeAttribute("aria-invalid");
    });
    for (const type of ["input", "focusin", "focusout"]) element.addEventListener(type, () => this.render());
    this.render();
  }

  linkSlider(row) {
    const slider = row.querySelector("[type=range]"), input = row.querySelector("[data-cell]");
    slider.parentElement.hidden = false;
    slider.addEventListener("input", () => writeCell(input, slider.value));
    // The native control would change under a finger that only scrolls, and ignore a click on its hidden value.
    const moveSlider = ({ clientX, pointerType }) => {
      const { left, width } = slider.getBoundingClientRect();
      slider.value = 100 * (clientX - left - SLIDER_THUMB_PX / 2) / (width - SLIDER_THUMB_PX);
      writeCell(input, slider.value);
      if (pointerType === "mouse") input.focus({ preventScroll: true });
    };
    if (!input.disabled) addStrokeListeners(slider.parentElement, moveSlider, moveSlider);
    slider.parentElement.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus
    input.addEventListener("keydown", (event) => {
      const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      const percent = parseNumber(input.value) + direction * (event.shiftKey ? 10 : 1);
      writeCell(input, Number.isNaN(percent) ? slider.defaultValue : formatPercent(Math.max(0, Math.min(100, percent))));
    });
  }

  computeTotals() {
    return this.grid.map((row) => row.reduce((sum, input) => sum + (parseNumber(input.value) || 0), 0));
  }

  /** Return whether nothing is left to enter. The server decides whether the numbers are valid. */
  isComplete() {
    if (this.element.dataset.kind !== "choice") return this.cells.every(isFilled);
    // Each option may be rounded to a whole percent.
    return this.computeTotals().every((total) => Math.abs(total - 100) <= Math.max(1, this.grid[0].length / 2) + 1e-6);
  }

  render() {
    if (this.plot && !this.plot.stroke) this.plot.render();
    for (const row of selectAll(this.element, ".probability-row")) {
      const slider = row.querySelector("[type=range]"), percent = parseNumber(row.querySelector("[data-cell]").value);
      slider.value = Number.isNaN(percent) ? slider.defaultValue : percent;
      slider.style.setProperty("--fraction", slider.value / 100);
      row.classList.toggle("unset", Number.isNaN(percent));
    }
    selectAll(this.element, ".total").forEach((element, index) => {
      element.textContent = this.grid[index].some(isFilled) ? `Total ${+this.computeTotals()[index].toFixed(2)}%` : "";
      element.classList.toggle("invalid", !this.isComplete());
    });
  }

  saveUndoState(inputs) {
    this.undoStack.push(inputs.map((input) => [input, input.value]));
    this.undoButton.hidden = false;
  }

  undoEdit() {
    for (const [input, text] of this.undoStack.pop()) writeCell(input, text);
    this.undoButton.hidden = this.undoStack.length === 0;
    this.status.textContent = this.helpText;
  }

  /** Return the inputs that a paste may fill, by row and column, and the label of each row. */
  getPasteTargets() {
    if (this.element.dataset.kind === "choice") {
      return [this.cells.map((input) => [input]), this.cells.map((input) => input.labels[0].textContent)];
    }
    const index = cards.findIndex((card) => card.editor === this);
    if (this.cells.length > 1 || index < 0) return [this.grid, this.periods.map((period) => period.dataset.period)];
    // A column fills this question and those that follow it, up to the first that takes several numbers.
    const end = cards.findIndex((card, other) => other > index && card.editor.cells.length > 1);
    const run = cards.slice(index, end < 0 ? undefined : end);
    return [run.map((card) => card.editor.cells), run.map((card) => card.element.dataset.title)];
  }

  pasteCells(event) {
    const rows = splitTable(event.clipboardData.getData("text"));
    if (!this.cells.includes(event.target) || rows.flat().length < 2) return;
    event.preventDefault();
    const pairs = mapPastedRows(rows, ...this.getPasteTargets(), event.target);
    const written = pairs.filter(([input]) => input);
    this.saveUndoState(written.map(([input]) => input));
    for (const [input, text] of written) writeCell(input, text);
    const [writtenCount, count] = [written, pairs].map((list) => list.filter(([, text]) => text).length);
    this.status.textContent = writtenCount < count
      ? `Only ${writtenCount} of the ${count} pasted values fit this question. Check each cell.`
      : `Pasted ${count} value${count === 1 ? "" : "s"}.`;
  }
}

/** One question of an answer sheet, with a badge for its state. */
class AnswerCard {
  constructor(element) {
    this.element = element;
    this.editor = editors.find((editor) => element.contains(editor.element));
    this.badge = element.querySelector("[data-state]");
    this.initialBadge = [this.badge.className, this.badge.textContent];
  }

  isEdited() {
    return Boolean(this.element.dataset.edited) || selectAll(this.element, "input[name], textarea").some((control) =>
      control.value !== control.defaultValue && !isCheckable(control) || control.checked !== control.defaultChecked);
  }

  render() {
    const isEdited = this.isEdited();
    this.isAnswered = isEdited ? this.editor.isComplete() : Boolean(this.element.dataset.stored);
    let [className, text] = this.initialBadge;
    if (this.element.querySelector("[aria-invalid], .conflict:not(:has(:checked))")) {
      [className, text] = ["badge declined", "Check this"];
    } else if (isEdited && this.isAnswered) {
      [className, text] = ["badge info", "Ready to submit"];
    } else if (isEdited) {
      [className, text] = ["badge waiting", this.editor.cells.some(isFilled) ? "Incomplete" : "Not answered"];
    }
    Object.assign(this.badge, { className, textContent: text });
    this.element.classList.toggle("answered", this.isAnswered);
  }
}

function focusControl(control) {
  control.focus({ preventScroll: true });
  control.select?.();
  control.scrollIntoView({ block: "center" });
}

function setUpSheet(bar) {
  const form = bar.closest("form"), nextButton = bar.querySelector("[data-next]");
  let currentIndex = -1;
  const renderProgress = () => {
    const remainingCount = cards.filter((card) => !card.isAnswered).length, answeredCount = cards.length - remainingCount;
    bar.querySelector("[data-count]").textContent = `${answeredCount} of ${cards.length} answered`;
    bar.querySelector("progress").value = answeredCount;
    Object.assign(nextButton, { hidden: remainingCount === 0, textContent: `${remainingCount} left: go to next` });
  };
  cards.forEach((card, index) => {
    card.render();
    card.element.addEventListener("focusin", () => { currentIndex = index; });
    card.element.addEventListener("input", () => {
      card.render();
      renderProgress();
    });
  });
  nextButton.addEventListener("click", () => {
    const { cells } = [...cards.slice(currentIndex + 1), ...cards].find((card) => !card.isAnswered).editor;
    focusControl(cells.find((input) => !isFilled(input)) ?? cells[0]);
  });
  form.querySelector("[data-keyboard-help]")?.removeAttribute("hidden");
  renderProgress();
}

/** Enter moves to the next cell, where it would otherwise submit an unfinished form. */
function handleEnterKey(event) {
  const { target } = event;
  if (event.key !== "Enter" || !target.matches("[data-cell]")) return;
  const cells = selectAll(target.form, "[data-cell]").filter((input) => !input.closest("details:not([open])"));
  const next = cells[cells.indexOf(target) + 1], submitButton = target.form.querySelector(".sheet-bar [name=action]");
  if (!submitButton && (!next || isFilled(next))) return;
  event.preventDefault();
  focusControl(next ?? submitButton);
}

const editors = selectAll(document, ".editor").map((element) => new Editor(element));
const cards = selectAll(document, ".answer:has([data-state])").map((element) => new AnswerCard(element));
for (const bar of selectAll(document, ".sheet-bar")) setUpSheet(bar);
document.addEventListener("keydown", handleEnterKey);

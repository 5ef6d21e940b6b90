// Reading and writing the number cells of a forecast. The server parses what is submitted; this only previews it.
"use strict";

/** Return the number in `text`, or NaN. `typical` resolves "1,234", which may have a decimal comma. */
function parseNumber(text, typical = NaN) {
  const compact = text.trim().replace(/[\s'’](?=\d{3}\b)|\s*%$|^[$€£¥]\s*/g, "").replace("−", "-");
  if (/^-?[1-9]\d{0,2},\d{3}$/.test(compact)) {
    const readings = [+compact.replace(",", "."), +compact.replace(",", "")];
    return readings.find((value) => Math.abs(Math.log10(Math.abs(value / typical))) < 1.5) ?? NaN;
  }
  if (/^-?\d{1,3}(,\d{3})+(\.\d*)?$/.test(compact) && !/^-?0,/.test(compact)) return +compact.replaceAll(",", "");
  if (/^-?(\d{1,3}(\.\d{3})+|\d*),\d+$/.test(compact)) return +compact.replaceAll(".", "").replace(",", ".");
  return compact === "" || !Number.isFinite(+compact) ? NaN : +compact;
}

/** Set the text of `input` as typing would, so that drafts and charts follow. */
function writeCell(input, text) {
  input.value = text;
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

const TOUCH_SLOP_PX = 10;

/** Report a mouse drag, a tap or a horizontal swipe on `element`. A vertical swipe only scrolls the page. */
function addStrokeListeners(element, onStart, onMove) {
  let downEvent = null, isStarted = false;
  const startStroke = () => {
    isStarted = true;
    onStart(downEvent);
  };
  const getDistance = (event, axis) => Math.abs(event[axis] - downEvent[axis]);
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    downEvent = event;
    if (event.pointerType === "mouse") startStroke();
  });
  element.addEventListener("pointermove", (event) => {
    if (!downEvent) return;
    if (!isStarted && getDistance(event, "clientX") > Math.max(getDistance(event, "clientY"), TOUCH_SLOP_PX)) startStroke();
    if (isStarted) onMove(event);
  });
  element.addEventListener("pointerup", (event) => {
    if (downEvent && !isStarted && getDistance(event, "clientY") < TOUCH_SLOP_PX) startStroke();
  });
  element.addEventListener("lostpointercapture", () => { [downEvent, isStarted] = [null, false]; });
}

/** Below 1%, the sign is kept: the server would ask whether 0.5 means 50%. */
const formatPercent = (percent) => `${+percent.toFixed(6)}${percent > 0 && percent < 1 ? "%" : ""}`;

const isNumberText = (text) => !Number.isNaN(parseNumber(text.replace(/,(\d{3})$/, "$1")));
const normalizeLabel = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/** Return the normalized spellings of a period or option, including those that spreadsheets give a month. */
function listSpellings(label) {
  const [, year, month] = label.match(/^(\d{4})-(\d\d)$/) ?? [];
  if (!year) return [normalizeLabel(label)];
  const name = new Date(2000, month - 1).toLocaleString("en", { month: "long" });
  const prefixes = [name, name.slice(0, 3)];
  const spellings = [label, `${label}-01`, ...prefixes.flatMap((prefix) => [prefix + year, prefix + year.slice(2)])];
  return spellings.map(normalizeLabel);
}

/** Split pasted `text` into rows of cells. Blank cells are kept, so that no value shifts. */
function splitTable(text) {
  const lines = text.replace(/(\r?\n)+$/, "").split(/\r?\n/);
  const isList = (separator) => lines.some((line) =>
    !isNumberText(line) && line.trim().split(separator).slice(1).some(isNumberText));
  const separator = ["\t", ";"].find((mark) => text.includes(mark)) ?? [", ", ",", / +/].find(isList) ?? "\t";
  return lines.map((line) => (separator === "\t" ? line : line.trim()).split(separator).map((cell) => cell.trim()));
}

const transposeTable = (rows) => rows[0].map((_, column) => rows.map((row) => row[column] ?? ""));

/**
 * Return the [input, text] pairs that pasting `rows` at `target` writes; `input` is undefined where none fits.
 * `grid` has the inputs by row and column, and `labels` the period or option of each row.
 */
function mapPastedRows(rows, grid, labels, target) {
  const width = grid[0].length, spellings = labels.map(listSpellings);
  const findRow = (text) => (text ? spellings.findIndex((list) => list.includes(normalizeLabel(text))) : -1);
  const isText = (cell) => cell !== "" && !isNumberText(cell);
  // Where periods are counted, a value may look like one.
  const isLabel = (cell) => findRow(cell) >= 0 && (isText(cell) || !cell.match(/[.,]/));
  const countLabels = (cells) => cells.filter(isLabel).length;
  const isHorizontal = rows.length > 1 && countLabels(rows[0]) > Math.max(1, countLabels(rows.map((row) => row[0])));
  if (isHorizontal || (width === 1 && rows.length === 1 && !(rows[0].length === 2 && isText(rows[0][0])))) {
    rows = transposeTable(rows);
  }
  const isHeader = rows[0].every((cell) => !isNumberText(cell) || cell.endsWith("%")) && rows[0].slice(-width).some(isText);
  if (isHeader && rows.length > 1) rows = rows.slice(1);
  const isWider = rows[0].length > width;
  const labelColumn = rows[0].slice(0, -1).findIndex((_, column) =>
    rows.some((row) => isLabel(row[column] ?? "") && (isWider || isText(row[column]))));
  const top = grid.findIndex((row) => row.includes(target));
  return rows.flatMap((row, index) => {
    if (labelColumn >= 0) {
      const texts = row.slice(labelColumn + 1).slice(-width);
      return texts.map((text, column) => [grid[findRow(row[labelColumn] ?? "")]?.[column], text]);
    }
    // These periods are not the asked ones.
    if (row.length > 1 && /^\d{4}-(\d\d|Q\d)/.test(row[0])) return row.slice(-width).map((text) => [undefined, text]);
    const hasHeading = row.length > 1 && (isText(row[0]) || (isWider && width === 1));
    const texts = hasHeading ? row.slice(width === 1 ? -1 : 1) : row;
    const left = hasHeading || texts.length === width ? 0 : grid[top].indexOf(target);
    return texts.map((text, column) => [grid[top + index]?.[left + column], text]);
  });
}

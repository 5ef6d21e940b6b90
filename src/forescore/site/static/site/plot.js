// The chart of a series and its forecast. Drawing on it writes the form's cells, which alone hold the forecast.
"use strict";

const GRAB_RADIUS_PX = { mouse: 10, touch: 16 };
const INITIAL_SPREAD = 0.06; // share of the y axis per unit of log-odds, for quantiles drawn into empty cells

function createSvgElement(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

/** Return a round step that divides `span` into about `count` intervals. */
function computeTickStep(span, count) {
  const power = 10 ** Math.floor(Math.log10(span / count));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= span / count * 0.999);
}

const countDecimals = (step) => Math.min(20, Math.max(0, -Math.floor(Math.log10(step) + 1e-9)));
const formatPath = (points) => points.map(([x, y], i) => `${i ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

/** `data.history` has [horizon, label, value] items, and `data.periods` [horizon, label]. */
class Plot {
  constructor(container, data, grid, beforeEdit) {
    Object.assign(this, { container, data, grid, beforeEdit, medianColumn: Math.floor(grid[0].length / 2) });
    this.svg = container.appendChild(createSvgElement("svg", { "aria-hidden": "true" }));
    this.drawingArea = container.appendChild(Object.assign(document.createElement("div"), { className: "pointer-target" }));
    this.drawingArea.hidden = grid[0][0].disabled;
    addStrokeListeners(this.drawingArea, (event) => this.startStroke(event), (event) => this.extendStroke(event));
    this.drawingArea.addEventListener("lostpointercapture", () => {
      this.stroke = null;
      this.render();
    });
    container.addEventListener("pointermove", (event) => this.stroke || this.showReadout(event));
    container.addEventListener("pointerleave", () => this.render());
    this.zoomButton = container.parentElement.querySelector("[data-zoom]");
    this.zoomButton.addEventListener("click", () => {
      this.showsAllHistory = !this.showsAllHistory;
      this.render();
    });
    new ResizeObserver(() => this.render()).observe(container);
  }

  readCell(input) {
    return parseNumber(input.value, this.data.history.at(-1)?.[2]);
  }

  updateScales() {
    const { history, periods, crowd, min, max } = this.data;
    const { clientWidth: width, clientHeight: height } = this.container;
    // A long history would leave the forecast's periods too narrow to select.
    const recentCount = width < 480 ? Math.max(2 * periods.length, 12) : Math.max(4 * periods.length, 36);
    this.visibleHistory = this.showsAllHistory ? history : history.slice(-recentCount);
    this.zoomButton.hidden = history.length <= recentCount;
    this.zoomButton.textContent = this.showsAllHistory ? "Show recent history" : `Show all ${history.length} values`;
    const typed = this.grid.flat().map((input) => this.readCell(input));
    const values = [...this.visibleHistory.map((point) => point[2]), ...typed, ...crowd].filter(Number.isFinite);
    let [low, high] = values.length
      ? [Math.min, Math.max].map((select) => values.reduce((a, b) => select(a, b)))
      : [min ?? 0, max ?? (min ?? 0) + 100];
    const margin = (high - low || Math.abs(high) || 1) * 0.3;
    this.low = low = Math.min(low, Math.max(low - margin, min ?? -Infinity));
    this.high = high = Math.max(high, Math.min(high + margin, max ?? Infinity));
    this.tickStep = computeTickStep(high - low, 6);
    const labelLength = Math.max(this.formatTick(low).length, this.formatTick(high).length);
    this.frame = { left: 14 + labelLength * 7, right: width - 6, top: 22, bottom: height - 26 };
    const { left, right, top, bottom } = this.frame;
    const first = (this.visibleHistory[0] ?? periods[0])[0] - 0.5, last = periods.at(-1)[0] + 0.6;
    this.scaleX = (horizon) => left + (horizon - first) / (last - first) * (right - left);
    this.scaleY = (value) => bottom - (value - low) / (high - low) * (bottom - top);
  }

  formatTick(value) {
    const decimals = countDecimals(this.tickStep);
    return (value + 0).toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  }

  render(readout = "") {
    if (!this.container.clientWidth) return;
    if (!this.stroke) this.updateScales();
    const { scaleX, scaleY, grid, medianColumn, frame: { left, right, top, bottom }, data: { periods, crowd } } = this;
    const zoneLeft = scaleX(periods[0][0] - 0.5), elements = [];
    const addElement = (...args) => elements.push(createSvgElement(...args));
    const toPoints = (values) => values
      .map((value, index) => [scaleX(periods[index][0]), scaleY(value ?? NaN)])
      .filter(([, y]) => Number.isFinite(y));
    const getColumnPoints = (column) => toPoints(grid.map((row) => this.readCell(row[column])));

    addElement("rect", { class: "forecast-region", x: zoneLeft, y: top, width: right - zoneLeft, height: bottom - top, rx: 6 });
    Object.assign(this.drawingArea.style, { left: `${zoneLeft - 8}px`, right: 0, top: 0, bottom: "20px" });
    const firstTick = Math.ceil(this.low / this.tickStep);
    for (let index = 0; index < 12 && (firstTick + index) * this.tickStep <= this.high; index++) {
      const value = (firstTick + index) * this.tickStep, y = scaleY(value);
      addElement("line", { class: "gridline", x1: left, x2: right, y1: y, y2: y });
      addElement("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, this.formatTick(value));
    }
    let maxLabelRight = Infinity;
    for (const [horizon, label] of [...this.visibleHistory, ...periods].reverse()) {
      const halfWidth = label.length * 3.6, x = Math.min(scaleX(horizon), right + 6 - halfWidth);
      if (x + halfWidth > maxLabelRight || x - halfWidth < 0) continue;
      addElement("text", { x, y: bottom + 19, "text-anchor": "middle" }, label);
      maxLabelRight = x - halfWidth - 36;
    }
    const history = this.visibleHistory.map(([horizon, , value]) => [scaleX(horizon), scaleY(value)]);
    const forecast = getColumnPoints(medianColumn);
    for (let column = 0; column < medianColumn; column++) {
      const outline = [...getColumnPoints(column), ...getColumnPoints(grid[0].length - 1 - column).reverse()];
      addElement("path", { class: "band", d: formatPath(outline) });
    }
    addElement("path", { class: "history", d: formatPath(history) });
    addElement("path", { class: "crowd", d: formatPath(toPoints(crowd)) });
    if (history.length && forecast.length) addElement("path", { class: "connector", d: formatPath([history.at(-1), forecast[0]]) });
    addElement("path", { class: "forecast", d: formatPath(forecast) });
    const radius = Math.min(4.5, Math.max(1.5, (scaleX(1) - scaleX(0)) / 3));
    grid.forEach((row, index) => row.forEach((input, column) => {
      const cy = scaleY(this.readCell(input)), r = column === medianColumn ? radius : radius * 0.6;
      const className = input === document.activeElement ? "handle active" : "handle";
      if (Number.isFinite(cy)) addElement("circle", { class: className, cx: scaleX(periods[index][0]), cy, r });
    }));
    if (!forecast.length && !this.drawingArea.hidden && right - zoneLeft > 70) {
      addElement("text", { class: "hint", x: (zoneLeft + right) / 2, y: top + 22, "text-anchor": "middle" }, "Draw here");
    }
    addElement("text", { class: "readout", x: right, y: 13, "text-anchor": "end" }, readout);
    this.svg.replaceChildren(...elements);
  }

  /** Return the index of the item of `points` nearest to the pointer, and the value at the pointer's height. */
  locatePointer(event, points) {
    const origin = this.container.getBoundingClientRect(), { top, bottom } = this.frame;
    const distances = points.map(([horizon]) => Math.abs(this.scaleX(horizon) - (event.clientX - origin.left)));
    const fraction = (bottom - (event.clientY - origin.top)) / (bottom - top);
    return { index: distances.indexOf(Math.min(...distances)), value: this.low + fraction * (this.high - this.low) };
  }

  showReadout(event) {
    const medians = this.data.periods.map((period, index) => [...period, this.grid[index][this.medianColumn].value]);
    const points = [...this.visibleHistory, ...medians];
    const [, label, value] = points[this.locatePointer(event, points).index];
    this.render(value === "" ? label : `${label}: ${typeof value === "number" ? +value.toPrecision(6) : value}`);
  }

  /** Start to move the quantile under the pointer, or else the median. */
  startStroke(event) {
    const { index, value } = this.locatePointer(event, this.data.periods);
    const radius = GRAB_RADIUS_PX[event.pointerType] ?? GRAB_RADIUS_PX.touch;
    const distances = this.grid[index].map((input) => Math.abs(this.scaleY(this.readCell(input)) - this.scaleY(value)));
    const nearest = distances.indexOf(Math.min(...distances.filter((distance) => distance < radius)));
    this.beforeEdit();
    this.stroke = { index, value, column: nearest < 0 ? this.medianColumn : nearest };
    this.extendStroke(event);
  }

  extendStroke(event) {
    const to = this.locatePointer(event, this.data.periods), from = this.stroke;
    // A fast stroke skips periods between two events, so those are interpolated.
    const stepCount = Math.abs(to.index - from.index);
    for (let step = stepCount ? 1 : 0; step <= stepCount; step++) {
      const value = from.value + (stepCount ? step / stepCount : 1) * (to.value - from.value);
      this.setQuantile(from.index + Math.sign(to.index - from.index) * step, from.column, value);
    }
    Object.assign(this.stroke, to);
    this.render(`${this.data.periods[to.index][1]}: ${this.grid[to.index][from.column].value}`);
  }

  /** Set one cell, and keep its row ordered. Moving the median shifts the row; empty cells get an initial spread. */
  setQuantile(index, column, value) {
    const row = this.grid[index], { min, max, levels } = this.data, span = this.high - this.low;
    const computeLogOdds = (level) => Math.max(-6, Math.min(6, Math.log(level / (1 - level))));
    const shift = column === this.medianColumn ? value - this.readCell(row[column]) || 0 : 0;
    const values = row.map((input, other) => {
      if (other === column) return value;
      const current = this.readCell(input);
      if (!Number.isNaN(current)) return current + shift;
      return value + (computeLogOdds(levels[other]) - computeLogOdds(levels[column])) * span * INITIAL_SPREAD;
    });
    for (let other = column - 1; other >= 0; other--) values[other] = Math.min(values[other], values[other + 1]);
    for (let other = column + 1; other < row.length; other++) values[other] = Math.max(values[other], values[other - 1]);
    row.forEach((input, other) => {
      if (values[other] === this.readCell(input)) return;
      const rounded = +values[other].toFixed(countDecimals(span / 200));
      writeCell(input, Math.min(max ?? Infinity, Math.max(min ?? -Infinity, rounded)));
    });
  }
}

// Draws the profile that the page holds. Names reach the page only as text nodes, never as markup.
"use strict";

const profile = JSON.parse(document.getElementById("profile").textContent);
const main = document.querySelector("main");
const steps = Math.max(profile.timing.steps, 1);
const kernelMs = profile.ops.reduce((total, op) => total + op.ms, 0);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const number = (value) =>
  Number.isFinite(value) ? value.toLocaleString("en", { maximumSignificantDigits: 3 }) : "–";
const percent = (share) => `${number(Math.round(1000 * share) / 10)} %`;
const nameOf = (op) => op.op + (op.backward ? " backward" : "");
const note = (text) => html("p", { class: "note" }, text);
const section = (id, title, ...children) => html("section", { id }, html("h2", {}, title), ...children);
const definitions = (pairs) =>
  html("dl", {}, pairs.flatMap(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]));
const legend = (entries) =>
  html("div", { class: "legend note" }, entries.map(([colour, label]) =>
    html("span", {}, html("i", { style: `background: var(--${colour})` }), label)));

function linearAxis(values) {
  const low = Math.min(0, ...values);
  const high = Math.max(low + 1e-9, ...values);
  const rough = (high - low) / 5;
  const unit = [1, 2, 5, 10].map((m) => m * 10 ** Math.floor(Math.log10(rough))).find((u) => u >= rough);
  const first = Math.floor(low / unit);
  const count = Math.ceil(high / unit) - first;
  return {
    ticks: Array.from({ length: count + 1 }, (_, i) => (first + i) * unit),
    share: (value) => (value / unit - first) / count,
  };
}

function logAxis(values) {
  const first = Math.floor(Math.log10(Math.min(...values)));
  const count = Math.floor(Math.log10(Math.max(...values))) + 1 - first;
  return {
    ticks: Array.from({ length: count + 1 }, (_, i) => 10 ** (first + i)),
    share: (value) => (Math.log10(value) - first) / count,
  };
}

// `draw(x, y)` returns the marks, given the two scales.
function chart(across, up, xLabel, yLabel, draw) {
  const [left, right, top, bottom] = [52, 500, 22, 250];
  const x = (value) => left + across.share(value) * (right - left);
  const y = (value) => bottom - up.share(value) * (bottom - top);
  const label = (px, py, anchor, text) => svg("text", { x: px, y: py, "text-anchor": anchor }, text);
  return svg("svg", { viewBox: "0 0 520 286", role: "img", "aria-label": `${yLabel} by ${xLabel}` },
    up.ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      label(left - 6, y(tick) + 4, "end", number(tick))]),
    across.ticks.map((tick) => label(x(tick), bottom + 15, "middle", number(tick))),
    label(right, bottom + 31, "end", xLabel), label(0, 10, "start", yLabel), draw(x, y));
}

const line = (points, colour, x, y) => svg("polyline", {
  points: points.map(([a, b]) => `${x(a).toFixed(1)},${y(b).toFixed(1)}`).join(" "),
  stroke: `var(--${colour})`,
});

function diagnosisSection() {
  const { problems, bound, larger_batch: largerBatch, in_bf16: inBf16 } = profile.diagnosis;
  const finding = (found, kind) => html("div", { class: `finding ${kind}` },
    html("h2", {}, found.verdict),
    definitions([["Evidence", found.evidence], ["Remedy", found.remedy],
      ...(found.max_speedup ? [["Gain", `at most ${number(found.max_speedup)} times as fast`]] : [])]));
  return html("section", { id: "diagnosis" },
    problems.map((problem) => finding(problem, "problem")),
    finding(bound, problems.length === 0 && bound.cause.endsWith("_bound") ? "healthy" : "aside"),
    largerBatch ? note(`A larger batch ${largerBatch}`) : [],
    inBf16 ? note(`In bf16 the loop ${inBf16}`) : []);
}

function summarySection() {
  const { timing } = profile;
  const parts = [
    ["forward", "kernels", timing.kernel_fraction], ["backward", "launching", timing.launch_fraction],
    ["stall", "loader wait", timing.data_wait_fraction],
    ["step", "between steps", timing.between_steps_fraction]];
  const figures = [
    [`${number(timing.step_ms)} ms`, "median step"],
    [timing.steps.toLocaleString("en"), `steps, ${timing.replayed_steps.toLocaleString("en")} replayed`],
    [`${number(timing.warmup_ms)} ms`, `warm-up, ${timing.warmup_steps} steps`],
    [`${number(timing.peak_tensor_bytes / 1e6)} MB`, "peak tensor memory"]];
  return section("summary", "Where the time goes",
    html("div", { class: "figures" },
      figures.map(([value, label]) => html("div", { class: "note" }, html("b", { style: "color: var(--ink)" }, value), label))),
    timing.steps === 0 ? [] : [
      html("div", { class: "split" }, parts.map(([colour, , share]) =>
        html("div", { style: `width: ${100 * share}%; background: var(--${colour})` }))),
      legend(parts.map(([colour, label, share]) => [colour, `${label} ${percent(share)}`]))]);
}

function curveSection(curve, index) {
  const points = curve.points.filter(([, value]) => value !== null);
  const missing = curve.points.length - points.length;
  const isSparse = points.length < 50;
  return section(`curve-${index}`, curve.name,
    chart(linearAxis([5, ...points.map(([step]) => step)]), linearAxis(points.map(([, value]) => value)),
      "step", "value", (x, y) => [line(points, "forward", x, y), ...(isSparse ? points : []).map(
        ([step, value]) => svg("circle", { cx: x(step), cy: y(value), r: 2.5, fill: "var(--forward)" }))]),
    missing > 0 ? note(`${missing} values were NaN or infinite.`) : []);
}

function stepTimesSection() {
  const samples = profile.step_samples;
  if (samples.length === 0) return [];
  // A few outliers would flatten all the rest.
  const sorted = samples.map((sample) => sample.loop_ms).sort((a, b) => a - b);
  const up = linearAxis([1.2 * sorted[Math.floor(0.98 * (sorted.length - 1))]]);
  const series = (key) => samples.map((sample) => [sample.step, Math.min(sample[key], up.ticks.at(-1))]);
  return section("step-times", "Step times",
    chart(linearAxis([5, samples.at(-1).step]), up, "step", "ms", (x, y) =>
      [line(series("loop_ms"), "step", x, y), line(series("ms"), "forward", x, y)]),
    legend([["forward", "the step"],
      ["step", `with the time before it (longest ${number(sorted.at(-1))} ms)`]]));
}

function rooflineSection() {
  const { ceilings } = profile;
  const ops = profile.ops.filter((op) => op.flops > 0 && op.bytes > 0 && op.ms > kernelMs / 1000);
  if (!ceilings || ops.length === 0) return [];
  const peak = Math.max(
    ceilings.flops_per_second, ceilings.tf32_flops_per_second, ceilings.bf16_flops_per_second) / 1e9;
  const [memory, cache] = [ceilings.memory_bytes_per_second / 1e9, ceilings.cache_bytes_per_second / 1e9];
  const intensity = (op) => op.flops / op.bytes;
  const rate = (op) => op.flops / op.ms / 1e6;
  const across = logAxis([...ops.map(intensity), peak / memory, peak / cache]);
  const [least, most] = [across.ticks[0], across.ticks.at(-1)];
  const roof = (bandwidth) => [[least, least * bandwidth], [peak / bandwidth, peak], [most, peak]];
  return section("roofline", "Roofline",
    chart(across, logAxis([...ops.map(rate), peak, least * memory]), "FLOPs a byte", "GFLOP/s", (x, y) => [
      line(roof(cache), "batch", x, y), line(roof(memory), "step", x, y),
      ...ops.map((op) => svg("circle", {
        cx: x(intensity(op)), cy: y(rate(op)), r: 2.5 + 16 * Math.sqrt(op.ms / kernelMs), opacity: 0.7,
        fill: `var(--${op.backward ? "backward" : "forward"})`,
      }, svg("title", {}, `${nameOf(op)} ${op.module}: ${percent(op.ms / kernelMs)}, ${number(rate(op))} GFLOP/s`)))]),
    legend([["forward", "forward"], ["backward", "backward"], ["step", `memory ${number(memory)} GB/s`],
      ["batch", `cache ${number(cache)} GB/s`]]),
    note(`The roof is ${number(peak)} GFLOP/s. An op's area is its time; point at it for its name.`));
}

// Each span gets a row: one for each track, and one more for each level of nesting in it.
function layOut(events) {
  const spans = events.filter((event) => event.ph === "X").sort((a, b) => a.ts - b.ts || b.dur - a.dur);
  const rows = [];
  const tracks = events.filter((event) => event.ph === "M");
  for (const track of tracks) {
    const first = rows.length;
    const ends = [];
    for (const span of spans.filter((each) => each.tid === track.tid)) {
      while (ends.length > 0 && ends.at(-1) <= span.ts + 0.002) ends.pop();
      span.row = first + ends.length;
      rows[span.row] ??= ends.length === 0 ? track.args.name : "";
      ends.push(span.ts + span.dur);
    }
  }
  return { spans, rows };
}

function timelineSection() {
  if (!profile.traceEvents) return [];
  const [rowHeight, margin, axisHeight] = [22, 70, 20];
  const { spans, rows } = layOut(profile.traceEvents);
  const end = spans.reduce((latest, span) => Math.max(latest, span.ts + span.dur), 1);
  const someSteps = spans.filter((span) => span.cat === "step").slice(-5, -1);
  const fewSteps = someSteps.length > 0 ? [someSteps[0].ts, someSteps.at(-1).ts + someSteps.at(-1).dur] : [0, end];
  const height = axisHeight + rowHeight * rows.length;
  const canvas = html("canvas", { style: `height: ${height}px` });
  const hint = "Drag to pan, hold Ctrl and scroll to zoom, and point at a bar for its time.";
  const caption = note(hint);
  let [from, to] = fewSteps;
  const x = (time) => margin + ((time - from) / (to - from)) * (canvas.clientWidth - margin);
  const timeAt = (pixel) => from + ((pixel - margin) / (canvas.clientWidth - margin)) * (to - from);

  function show(start, stop) {
    [from, to] = [start, Math.max(stop, start + 1)];
    const width = canvas.clientWidth;
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.fillStyle = colour("muted");
    rows.forEach((name, row) => pen.fillText(name, 0, axisHeight + row * rowHeight + 14));
    for (let pixel = margin; pixel < width - 60; pixel += 140) {
      pen.fillText(`| ${(timeAt(pixel) / 1000).toFixed(3)} ms`, pixel - 1, 12);
    }
    for (const span of spans.filter((each) => each.ts < to && each.ts + each.dur > from)) {
      const left = Math.max(x(span.ts), margin);
      const length = Math.min(x(span.ts + span.dur), width) - left;
      const top = axisHeight + span.row * rowHeight;
      pen.fillStyle = colour(span.cat);
      pen.fillRect(left, top, Math.max(length - 0.5, 0.4), rowHeight - 2);
      pen.fillStyle = "#fff";
      if (length > 24 && pen.measureText(span.name).width < length - 6) pen.fillText(span.name, left + 3, top + 14);
    }
  }
  const zoom = (factor, centre = (from + to) / 2) =>
    show(centre - (centre - from) * factor, centre + (to - centre) * factor);

  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(1.002 ** event.deltaY, timeAt(event.offsetX));
  });
  canvas.addEventListener("pointermove", (event) => {
    const shift = timeAt(0) - timeAt(event.movementX);
    if (event.buttons) show(from + shift, to + shift);
    const [time, row] = [timeAt(event.offsetX), Math.floor((event.offsetY - axisHeight) / rowHeight)];
    const span = spans.find((each) => each.row === row && each.ts <= time && time <= each.ts + each.dur);
    caption.textContent = span ? `${span.name} (${span.cat}) ${span.args?.module ?? ""}: ${number(span.dur)} µs` : hint;
  });
  addEventListener("resize", () => show(from, to));
  addEventListener("DOMContentLoaded", () => show(from, to));
  const button = (label, onclick) => Object.assign(html("button", { type: "button" }, label), { onclick });
  return section("timeline", "Timeline",
    html("p", {}, button("A few steps", () => show(...fewSteps)), button("All", () => show(0, end)),
      button("Zoom in", () => zoom(0.5)), button("Zoom out", () => zoom(2))),
    canvas, legend(["step", "forward", "backward", "scope", "stall", "batch"].map((name) => [name, name])), caption);
}

// A column is its heading and a function of the row, which gives text or a number.
function tableSection(id, title, rows, columns) {
  if (rows.length === 0) return [];
  const kinds = columns.map(([, of]) => (typeof of(rows[0]) === "number" ? "number" : "text"));
  const cell = (value, i) => html("td", { class: kinds[i] }, kinds[i] === "number" ? number(value) : value);
  return section(id, title, html("div", { class: "scroll" }, html("table", {},
    html("tr", {}, columns.map(([heading], i) => html("th", { class: kinds[i] }, heading))),
    rows.map((row) => html("tr", {}, columns.map(([, of], i) => cell(of(row), i)))))));
}

function confusionSection() {
  const rows = profile.confusion;
  if (!rows) return [];
  const total = (counts) => counts.reduce((sum, count) => sum + count, 0);
  const cell = (text, style = "") => html("td", { class: "number", style }, text);
  const share = (part, whole) => cell(whole > 0 ? percent(part / whole) : "–");
  const count = (value, row, isRight) => cell(value.toLocaleString("en"),
    `background: color-mix(in srgb, var(--${isRight ? "batch" : "stall"}) ${
      (60 * value) / Math.max(total(row.predicted), 1)}%, transparent)`);
  return section("confusion", "Confusion matrix",
    note("A row for each class of the test split, and a column for each prediction."),
    html("div", { class: "scroll" }, html("table", {},
      html("tr", {}, ["", ...rows.map((row) => row.label), "recall"].map((name) => html("th", { class: "number" }, name))),
      rows.map((row, i) => html("tr", {}, html("td", {}, row.label),
        row.predicted.map((value, j) => count(value, row, i === j)), share(row.predicted[i], total(row.predicted)))),
      html("tr", {}, html("td", {}, "precision"),
        rows.map((row, i) => share(row.predicted[i], total(rows.map((other) => other.predicted[i]))))))));
}

const rateColumns = (ms) => [
  ["calls a step", (row) => row.calls / steps], ["µs a step", (row) => (1e3 * ms(row)) / steps],
  ["% of kernels", (row) => (100 * ms(row)) / kernelMs],
  ["GFLOP/s", (row) => row.flops / ms(row) / 1e6], ["GB/s", (row) => row.bytes / ms(row) / 1e6]];
const settingsSection = (id, title, settings) => {
  const pairs = Object.entries(settings).filter(([, value]) => value !== "");
  return pairs.length === 0 ? [] : section(id, title, definitions(pairs));
};

const { environment } = profile;
if (profile.name) document.title = document.querySelector("h1").textContent = `Profile of ${profile.name}`;
fill(main, {}, [
  note([environment.device, environment.device_name, environment.instruction_set,
    `${environment.threads} CPU threads`, environment.precision, `${environment.build_type} build`].join(" · ")),
  diagnosisSection(), summarySection(), confusionSection(), timelineSection(),
  html("div", { class: "columns" }, stepTimesSection(), rooflineSection(), profile.curves.map(curveSection)),
  tableSection("modules", "Modules", profile.modules.filter((row) => row.calls > 0), [
    ["module", (row) => row.module || "(ops without parameters)"],
    ["forward µs", (row) => (1e3 * row.forward_ms) / steps], ["backward µs", (row) => (1e3 * row.backward_ms) / steps],
    ...rateColumns((row) => row.forward_ms + row.backward_ms)]),
  tableSection("ops", "Ops", profile.ops.filter((op) => op.calls > 0), [
    ["op", nameOf], ["module", (op) => op.module], ["kernel", (op) => op.kernel], ["shapes", (op) => op.shapes],
    ...rateColumns((op) => op.ms)]),
  tableSection("stalls", "Reads, copies, synchronisations and plan misses", profile.stalls, [
    ["kind", (stall) => stall.kind], ["what", (stall) => stall.what], ["calls", (stall) => stall.calls],
    ["ms in all", (stall) => stall.ms], ["MB", (stall) => stall.bytes / 1e6]]),
  tableSection("sparse-layers", "Sparse layers", profile.sparse_layers, [
    ["module", (layer) => layer.module], ["density %", (layer) => 100 * layer.density],
    ["break-even %", (layer) => 100 * layer.break_even], ["modelled time, of dense", (layer) => layer.slowdown]]),
  html("div", { class: "columns" }, settingsSection("environment", "Environment", environment),
    settingsSection("config", "Configuration", profile.config)),
]);

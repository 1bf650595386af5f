// Charts of pressure along the code. Each block is as wide as the longer of its two versions, so that
// before and after line up. A curve has one point for each pixel, however many instructions there are.

const SIDES = ["before", "after"];
const CHART = { width: 1190, left: 40, right: 110, top: 16, bottom: 18 };
const PLOT_WIDTH = CHART.width - CHART.left - CHART.right;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function runningSums(differences) {
  let sum = 0;
  return differences.map((difference) => (sum += difference));
}

/** Unpacks both profiles, and gives each instruction its block and its place on the shared axis. */
function layOut(kernel) {
  const profiles = SIDES.map((side) => kernel[side].profile);
  for (const profile of profiles) {
    for (const key of ["sgpr", "vgpr", "agpr", "vector", "line"]) profile[key] = runningSums(profile[key]);
    if (profile.vector.length === 0) [profile.vector, profile.agpr] = [profile.vgpr, profile.vgpr.map(() => 0)];
    [profile.place, profile.block] = [[], []];
  }
  const loops = [];
  let length = 0;
  profiles[0].blocks.forEach(([number, depth], index) => {
    const counts = profiles.map((profile) => profile.blocks[index][2]);
    const width = Math.max(...counts);
    profiles.forEach((profile, side) => {
      for (let step = 0; step < counts[side]; step++) {
        profile.place.push(length + (step * width) / counts[side]);
        profile.block.push(number);
      }
    });
    const last = loops.at(-1);
    if (last?.depth === depth && last.to === length) last.to += width;
    else if (depth > 0) loops.push({ from: length, to: length + width, depth });
    length += width;
  });
  return { length: Math.max(length, 1), loops };
}

/** The last instruction that starts at or before a place. */
function instructionAt(profile, place) {
  let [low, high] = [0, profile.place.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (profile.place[middle] <= place) low = middle;
    else high = middle;
  }
  return low;
}

function highest(series, first = 0, last = series.length - 1) {
  let most = 0;
  for (let index = first; index <= last; index++) most = Math.max(most, series[index] ?? 0);
  return most;
}

function curve(profile, key, view, y) {
  const at = (pixel) => instructionAt(profile, view.from + ((view.to - view.from) * pixel) / PLOT_WIDTH);
  let path = "";
  for (let pixel = 0; pixel < PLOT_WIDTH; pixel++) {
    const level = y(highest(profile[key], at(pixel), at(pixel + 0.999))).toFixed(1);
    path += pixel === 0 ? `M${CHART.left} ${level}h1` : `V${level}h1`;
  }
  return path;
}

/** Lines at the occupancy steps and the spill limit. A label that would overlap another is left out. */
function levels(bank, top, y) {
  const end = CHART.left + PLOT_WIDTH;
  const steps = bank.steps.map(([count, waves]) => [count, "step", `≤ ${count}: ${waves} wave${waves > 1 ? "s" : ""}`]);
  const labelled = [];
  return [[bank.limit, "spill", `> ${bank.limit}: spills`], ...steps].flatMap(([count, kind, label]) => {
    if (count > top) return [];
    const line = shape("line", { class: kind, x1: CHART.left, x2: end, y1: y(count), y2: y(count) });
    if (labelled.some((other) => Math.abs(other - y(count)) < 11)) return [line];
    labelled.push(y(count));
    return [line, shape("text", { x: end + 6, y: y(count) + 4 }, label)];
  });
}

function loopBands(layout, x, floor) {
  return layout.loops.flatMap(({ from, to, depth }) => {
    const [left, right] = [Math.max(x(from), CHART.left), Math.min(x(to), CHART.left + PLOT_WIDTH)];
    if (right <= left) return [];
    const opacity = 0.08 * Math.min(depth, 4);
    const band = shape("rect", { class: "loop", x: left, y: 0, width: right - left, height: floor, opacity });
    const label = shape("text", { x: left + 4, y: 11 }, depth > 1 ? `loop, depth ${depth}` : "loop");
    return right - left > (depth > 1 ? 90 : 34) ? [band, label] : [band];
  });
}

function drawChart(kernel, layout, bank, view) {
  const floor = bank.height - CHART.bottom;
  const most = Math.max(4, ...SIDES.map((side) => highest(kernel[side].profile[bank.key])));
  const top = most * 1.12;
  const x = (place) => CHART.left + ((place - view.from) * PLOT_WIDTH) / (view.to - view.from);
  const y = (count) => floor - ((floor - CHART.top) * count) / top;
  const svg = shape("svg", { viewBox: `0 0 ${CHART.width} ${bank.height}`, role: "img", "aria-label": bank.title });
  svg.append(...loopBands(layout, x, floor), ...levels(bank, top, y));
  svg.append(shape("line", { class: "axis", x1: CHART.left, x2: CHART.left + PLOT_WIDTH, y1: floor, y2: floor }));
  for (const count of [0, Math.round(most / 2), most]) {
    svg.append(shape("text", { x: CHART.left - 6, y: y(count) + 4, "text-anchor": "end" }, count));
  }
  for (let tick = 0; tick <= 4; tick++) {
    const place = view.from + ((view.to - view.from) * tick) / 4;
    const { profile } = kernel.before;
    const index = instructionAt(profile, place);
    const label = `#${index} in bb.${profile.block[index] ?? 0}`;
    const anchor = tick === 0 ? "start" : tick === 4 ? "end" : "middle";
    svg.append(shape("text", { x: x(place), y: bank.height - 4, "text-anchor": anchor }, label));
  }
  for (const side of SIDES) {
    const { profile } = kernel[side];
    svg.append(shape("path", { class: side, d: curve(profile, bank.key, view, y) }));
    const peak = profile[bank.peak]?.instruction;
    if (profile.place[peak] >= view.from && profile.place[peak] <= view.to) {
      svg.append(shape("circle", { class: side, cx: x(profile.place[peak]), cy: y(profile[bank.key][peak]), r: 3.5 }));
    }
  }
  return svg;
}

/** Calls `hover` with the place under the pointer, and `zoom` with a stretch that was dragged over. */
function followPointer(svg, view, hover, zoom) {
  const pixel = (event) => {
    const box = svg.getBoundingClientRect();
    const offset = ((event.clientX - box.left) * CHART.width) / box.width - CHART.left;
    return Math.min(Math.max(offset, 0), PLOT_WIDTH);
  };
  const place = (offset) => view.from + ((view.to - view.from) * offset) / PLOT_WIDTH;
  const selection = svg.appendChild(shape("rect", { class: "selection", y: 0, height: "100%", width: 0 }));
  let start = null;
  const stretch = (event) => [Math.min(start, pixel(event)), Math.max(start, pixel(event))];
  svg.onpointerdown = (event) => (start = pixel(event));
  svg.onpointermove = (event) => {
    hover(place(pixel(event)));
    if (start === null) return;
    const [left, right] = stretch(event);
    selection.setAttribute("x", CHART.left + left);
    selection.setAttribute("width", right - left);
  };
  svg.onpointerup = svg.onpointerleave = (event) => {
    const [left, right] = start === null ? [0, 0] : stretch(event);
    start = null;
    selection.setAttribute("width", 0);
    if (right - left > 5 && place(right) - place(left) >= 2) zoom({ from: place(left), to: place(right) });
  };
}

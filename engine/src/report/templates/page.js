// The table of functions, and the view of one. The address's fragment says which is shown.

/** Strings among the children become text nodes, so nothing from the input is ever read as markup. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) node.append(child);
  return node;
}

function makeSortable(table) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => {
    header.onclick = () => {
      const isNumber = header.classList.contains("number");
      const ascends = header.ariaSort ? header.ariaSort === "descending" : !isNumber;
      headers.forEach((other) => (other.ariaSort = null));
      header.ariaSort = ascends ? "ascending" : "descending";
      const order = isNumber ? (one, other) => one - other : new Intl.Collator("en", { numeric: true }).compare;
      const rows = [...table.tBodies[0].rows].map((row) => [row.cells[column].textContent, row]);
      rows.sort(([one], [other]) => (ascends ? order(one, other) : order(other, one)));
      table.tBodies[0].replaceWith(element("tbody", "", rows.map(([, row]) => row)));
    };
  });
  return table;
}

/** A column whose title starts with `#` holds numbers. */
function sortableTable(titles, rows) {
  const kind = (column) => (titles[column].startsWith("#") ? "number" : "");
  const header = (title, column) => element("th", kind(column), element("button", "", title.replace("#", "")));
  const row = (cells) => element("tr", "", cells.map((cell, column) => element("td", kind(column), cell)));
  const head = element("thead", "", element("tr", "", titles.map(header)));
  return makeSortable(element("table", "", head, element("tbody", "", rows.map(row))));
}

function whereIs(profile, index) {
  const source = profile.source.names[profile.source.indices[index]];
  const line = profile.line[index] ? `MIR line ${profile.line[index]}` : "new";
  return [`#${index} in bb.${profile.block[index]}`, line, source].filter(Boolean).join(", ");
}

function opcodeAt(profile, index) {
  return profile.opcode.names[profile.opcode.indices[index]];
}

function readout(kernel, place) {
  const describe = (side) => {
    const { profile } = kernel[side];
    const index = instructionAt(profile, place);
    const counts = `${profile.vgpr[index]} VGPRs, ${profile.agpr[index]} AGPRs, ${profile.sgpr[index]} SGPRs`;
    return `${side.padEnd(7)}${counts.padEnd(35)}${opcodeAt(profile, index)}  (${whereIs(profile, index)})`;
  };
  return SIDES.filter((side) => kernel[side].profile.place.length > 0).map(describe).join("\n");
}

function banksOf(kernel) {
  const [vector, vgpr, agpr, sgpr] = kernel.steps.spill_limits;
  const hasAgprs = SIDES.some((side) => kernel[side].summary.max_agpr > 0);
  const parts = [
    { key: "vgpr", title: "VGPRs", steps: [], limit: vgpr, height: 110 },
    { key: "agpr", title: "AGPRs", steps: [], limit: agpr, height: 110 },
  ];
  const title = hasAgprs ? "Vector registers: VGPRs and AGPRs, as a wave is charged for them" : "VGPRs";
  const limit = hasAgprs ? vector : vgpr;
  return [
    { key: "vector", peak: "vector_peak", title, steps: kernel.steps.vector, limit, height: 230 },
    ...(hasAgprs ? parts : []),
    { key: "sgpr", peak: "sgpr_peak", title: "SGPRs", steps: kernel.steps.sgpr, limit: sgpr, height: 110 },
  ];
}

function charts(kernel, layout) {
  const whole = { from: 0, to: layout.length };
  const status = element("div", "readout", "Point at a chart to see the instruction. Drag to zoom; double-click to go back.");
  const area = element("div", "");
  const hover = (place) => (status.textContent = readout(kernel, place));
  const draw = (view) => {
    const titled = (bank) => {
      const svg = drawChart(kernel, layout, bank, view);
      followPointer(svg, view, hover, draw);
      return [element("h2", "", bank.title), svg];
    };
    area.replaceChildren(...banksOf(kernel).flatMap(titled));
  };
  area.ondblclick = () => draw(whole);
  draw(whole);
  return [area, status];
}

function liveValues(profile, peak) {
  if (!peak?.values.length) return [element("p", "muted", "No such value is live.")];
  const at = (index, text) => element("div", "", element("code", "", text), " ", element("span", "muted", whereIs(profile, index)));
  const row = ([name, registerClass, registers, definition, text, uses, useCount]) => [
    element("code", "", name),
    element("code", "", registerClass),
    String(registers),
    definition === null ? "none" : at(definition, text),
    uses.map((index) => at(index, opcodeAt(profile, index))),
    String(useCount),
  ];
  const total = peak.values.reduce((sum, value) => sum + value[2], 0);
  const place = `${opcodeAt(profile, peak.instruction)} (${whereIs(profile, peak.instruction)})`;
  return [
    element("p", "muted", `Values: ${peak.values.length}, in ${total} registers, just before ${place}.`),
    sortableTable(["Value", "Class", "#Registers", "Defined by", "Next uses", "#Uses"], peak.values.map(row)),
  ];
}

function peaks(kernel) {
  const choice = (label, ...options) => {
    const select = element("select", "", options.map(([value, text]) => new Option(text, value)));
    select.ariaLabel = label;
    return select;
  };
  const bank = choice("Register file", ["vector_peak", "vector registers"], ["sgpr_peak", "SGPRs"]);
  const side = choice("Version", ["after", "after scheduling"], ["before", "before scheduling"]);
  const list = element("div", "values");
  const show = () => {
    const { profile } = kernel[side.value];
    list.replaceChildren(...liveValues(profile, profile[bank.value]));
  };
  bank.onchange = side.onchange = show;
  show();
  return [element("h2", "", "Live at the peak of ", bank, " ", side), list];
}

function motion(kernel) {
  const row = ([instruction, line]) => [element("code", "", instruction), line ? String(line) : ""];
  const group = ({ title, rows }) => {
    const details = element("details", "", element("summary", "", title));
    const fill = () => details.append(sortableTable(["Instruction", "#MIR line"], rows.map(row)));
    details.addEventListener("toggle", fill, { once: true });
    return details;
  };
  const content = kernel.moves.length ? kernel.moves.map(group) : element("p", "muted", "Nothing was moved.");
  return element("section", "motion", element("h2", "", "Moved between blocks"), content);
}

function rematerialisation(kernel) {
  const row = ([outcome, value, line, reason]) => [outcome, element("code", "", value), line ? String(line) : "", reason];
  const attempt = ({ title, rows }) => {
    const details = element("details", "", element("summary", "", `${title}. Values: ${rows.length}`));
    const fill = () => details.append(sortableTable(["Outcome", "Value", "#MIR line", "Why"], rows.map(row)));
    details.addEventListener("toggle", fill, { once: true });
    return details;
  };
  const content = kernel.remat.length ? kernel.remat.map(attempt) : element("p", "muted", "Nothing was tried.");
  return element("section", "remat", element("h2", "", "Rematerialisation"), content);
}

function detail(kernel) {
  const { file, function: name, gpu, wave_size } = kernel.before.summary;
  const back = element("a", "", "← all functions");
  back.href = "#all";
  const standing = (side) => {
    const { max_vgpr, max_agpr, max_sgpr } = kernel[side].summary;
    const counts = `${max_vgpr} VGPRs, ${max_agpr ? `${max_agpr} AGPRs, ` : ""}${max_sgpr} SGPRs`;
    return element("p", "", element("b", side, `━ ${side}`), ` ${counts}; ${kernel[side].explanation}.`);
  };
  return [
    back,
    element("h1", "", name),
    element("p", "muted", `${file}, ${gpu}, wave${wave_size}, ${kernel.instructions} instructions`),
    SIDES.map(standing),
    kernel.messages.map((message) => element("p", "worse", message)),
    charts(kernel, layOut(kernel)),
    motion(kernel),
    rematerialisation(kernel),
    peaks(kernel),
  ].flat();
}

const [overview, detailView, table, filter] = ["overview", "detail", "kernels", "filter"].map((id) => document.getElementById(id));
let overviewScroll = 0;

function route() {
  const only = table.tBodies[0].rows.length === 1 ? "0" : "all";
  const data = document.getElementById(`kernel-${location.hash.slice(1) || only}`);
  if (!overview.hidden) overviewScroll = scrollY;
  detailView.replaceChildren(...(data ? detail(JSON.parse(data.textContent)) : []));
  [overview.hidden, detailView.hidden] = [Boolean(data), !data];
  scrollTo(0, data ? 0 : overviewScroll);
}

filter.oninput = () => {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of table.tBodies[0].rows) {
    const text = [0, 1, 2].map((column) => row.cells[column].textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
};
makeSortable(table);
addEventListener("hashchange", route);
route();

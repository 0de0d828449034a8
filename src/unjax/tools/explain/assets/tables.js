// The pane of tables, with the report on a NaN and the chart of memory.

const MOST_BARS = 400;

// Something that a click or the keyboard can choose.
function entry(shown, runs) {
  shown.classList.add("entry");
  return markEntry(Object.assign(shown, { runs }), null);
}

function markEntry(shown, chooser) {
  shown.classList.toggle("chosen", shown === chooser);
  shown.classList.toggle("around", shown !== chooser && selection.rows.countIn(shown.runs) > 0);
  return shown;
}

// A cell is a text, or a text and a number.
function tableCell(cell, most) {
  if (typeof cell === "string") return element("td", "", cell);
  const shown = element("td", "amount", cell[0]);
  shown.style.setProperty("--share", `${most ? (100 * cell[1]) / most : 0}%`);
  return shown;
}

function sortedTable(content, order) {
  const { columns, entries } = content;
  const sorted =
    order === null ? entries : entries.toSorted(([a], [b]) => b[order][1] - a[order][1]);
  const heads = columns.map((title, at) => {
    if (typeof entries[0][0][at] === "string") return element("th", "", title);
    const head = element("th", "amount", element("button", "", title));
    head.setAttribute("aria-sort", at === order ? "descending" : "none");
    head.firstChild.onclick = () => {
      const other = sortedTable(content, at);
      table.replaceWith(other);
      other.rows[0].cells[at].firstChild.focus();
    };
    return head;
  });
  const lines = sorted.map(([cells, runs]) => {
    const most = (at) => at === order && sorted[0][0][at][1];
    return entry(element("tr", "", ...cells.map((cell, at) => tableCell(cell, most(at)))), runs);
  });
  const table = fill(element("table"), [element("tr", "", ...heads), ...lines]);
  return table;
}

function tableView(name) {
  const content = data.tables[name];
  const note = content.note ? [element("p", "note", content.note)] : [];
  return content.entries.length ? [...note, sortedTable(content, content.order)] : note;
}

function costView() {
  const ranking = element("div");
  const labels = {
    layers: "Layers",
    lines: "Lines",
    equations: "Equations",
    primitives: "Primitives",
  };
  if (data.tables.layers.entries.length < 2) delete labels.layers;
  return [
    tabs(element("div", "choices"), labels, (name) => fill(ranking, tableView(name))),
    ranking,
  ];
}

function memoryView() {
  if (!data.memory.length) return [element("p", "note", "The program computes nothing.")];
  const highest = (points) => points.reduce((best, point) => (point[1] > best[1] ? point : best));
  const step = Math.ceil(data.memory.length / MOST_BARS);
  const peak = highest(data.memory);
  const bars = range(0, Math.ceil(data.memory.length / step)).map((x) => {
    const [at, height, size] = highest(data.memory.slice(x * step, (x + 1) * step));
    const attributes = { x, y: 1 - height, width: 1, height, class: at === peak[0] ? "peak" : "" };
    return entry(shape("rect", attributes, shape("title", {}, `${size} at ${rows[at].label}`)), [
      at,
      at + 1,
    ]);
  });
  const { label, layer, place } = rows[peak[0]];
  const where = [label, layer, place].filter(Boolean).join(", ");
  const frame = { viewBox: `0 0 ${bars.length} 1`, preserveAspectRatio: "none", class: "chart" };
  return [
    element(
      "p",
      "note",
      `Live values at each equation, without fusion. The peak is ${peak[2]}, at ${where}.`,
    ),
    shape("svg", frame, ...bars),
  ];
}

function nanView() {
  const { headline, details, birth } = data.nan;
  if (!details.length) return [element("p", "note", headline)];
  const withCode = (text) =>
    text.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part));
  const listed = details.flatMap(([label, text]) => [
    element("dt", "", label),
    element("dd", "", ...withCode(text)),
  ]);
  const runs = birth === null ? [] : [birth, birth + 1];
  return [entry(element("p", "headline", headline), runs), element("dl", "report", ...listed)];
}

function setUpTables() {
  const pane = byId("table");
  const { headline, isClean } = data.nan;
  const nan = headline ? { nan: isClean ? "No NaN" : "NaN" } : {};
  const others = { cost: "Cost", nests: "C nests", memory: "Memory", metadata: "Metadata" };
  const views = { nan: nanView, cost: costView, memory: memoryView };
  tabs(byId("tabs"), isClean ? { ...others, ...nan } : { ...nan, ...others }, (name) => {
    fill(pane, (views[name] ?? tableView)(name)).scrollTop = 0;
  });
  listCursor(pane, ".entry", (chosen) => selection.choose(rowsIn(chosen.runs), chosen));
  selection.listeners.push((from) => {
    for (const shown of pane.querySelectorAll(".entry")) markEntry(shown, from);
  });
}

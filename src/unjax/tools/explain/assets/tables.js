// The pane of tables, with the report on a NaN and the chart of memory.

const MOST_BARS = 400;

function tableView(name) {
  const { columns, entries, note } = data.tables[name];
  const lines = entries.map(([cells, about]) => {
    const line = element("tr", "linked", ...cells.map((cell) => element("td", "", cell)));
    line.onclick = () => {
      selection.choose(about, "table");
      line.classList.add("chosen");
    };
    return line;
  });
  const head = element("tr", "", ...columns.map((column) => element("th", "", column)));
  const table = fill(element("table", name), [head, ...lines]);
  return [...(note ? [element("p", "note", note)] : []), ...(lines.length ? [table] : [])];
}

function memoryView() {
  if (!data.memory.length) return [element("p", "note", "The program computes nothing.")];
  const highest = (points) => points.reduce((best, point) => (point[1] > best[1] ? point : best));
  const step = Math.ceil(data.memory.length / MOST_BARS);
  const peak = highest(data.memory);
  const bars = range(0, Math.ceil(data.memory.length / step)).map((x) => {
    const [at, height, size] = highest(data.memory.slice(x * step, (x + 1) * step));
    const attributes = { x, y: 1 - height, width: 1, height, class: at === peak[0] ? "peak" : "" };
    const bar = shape("rect", attributes, shape("title", {}, `${size} at ${rows[at].label}`));
    bar.onclick = () => selection.choose([at], "table");
    return bar;
  });
  const { label, place } = rows[peak[0]];
  const note = `Live values at each equation, without fusion. The peak is ${peak[2]}, at ${label}`;
  const frame = { viewBox: `0 0 ${bars.length} 1`, preserveAspectRatio: "none", class: "chart" };
  return [
    element("p", "note", note + (place ? ` (${place}).` : ".")),
    shape("svg", { ...frame, "shape-rendering": "crispEdges" }, ...bars),
  ];
}

function nanView() {
  const withCode = (text) =>
    text.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part));
  const headline = element("p", "headline", data.nan.headline);
  headline.onclick = () => selection.choose(data.nan.birth, "table");
  const details = data.nan.details.flatMap(([label, text]) => [
    element("dt", "", label),
    element("dd", "", ...withCode(text)),
  ]);
  return [headline, element("dl", "report", ...details)];
}

function setUpTables() {
  const pane = byId("table");
  const labels = {
    ...(data.nan.headline && { nan: "NaN" }),
    primitives: "Primitives",
    memory: "Memory",
    fusion: "C fusion",
    collectives: "Collectives, metadata",
  };
  const views = { nan: nanView, memory: memoryView };
  tabs(byId("tabs"), labels, (name) => fill(pane, (views[name] ?? tableView)(name)));
  selection.listeners.push(() => pane.querySelector(".chosen")?.classList.remove("chosen"));
}

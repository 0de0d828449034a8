// The three listings: source, equations and generated code.

const rowsOfEquation = new Map();
rows.forEach((row, at) => push(rowsOfEquation, row.equation, at));

function textLine(number, spans, made, view) {
  const line = element("div", "line");
  line.dataset.number = number;
  for (let at = 0; at < spans.length; at += 2) {
    line.append(spans[at] ? element("span", spans[at], spans[at + 1]) : spans[at + 1]);
  }
  return linked(line, made, view);
}

function linked(line, made, view) {
  if (!made.length) return line;
  line.rows = made;
  line.classList.add("linked");
  if (made.some((at) => onPath.has(at))) line.classList.add("on-path");
  if (made.includes(data.nan.birth[0])) line.classList.add("birth");
  line.onclick = () => selection.choose(made, view);
  return line;
}

// Marks the lines that have one of the rows, and says whether there are any.
function highlight(pane, chosen, scroll) {
  let first = null;
  for (const line of pane.children) {
    const isChosen = Boolean(line.rows?.some((at) => chosen.has(at)));
    line.classList.toggle("chosen", isChosen);
    if (isChosen && !line.hidden) first ??= line;
  }
  if (scroll) reveal(pane, first);
  return first !== null;
}

function setUpSource() {
  const pane = byId("source");
  const lines = data.files.flatMap(({ name, lines }) => [
    element("div", "file", name),
    ...lines.flatMap(([number, spans, made], at) => {
      const gap = at && lines[at - 1][0] < number - 1 ? [element("div", "gap")] : [];
      return [...gap, textLine(number, spans, made, "source")];
    }),
  ]);
  fill(pane, lines.length ? lines : [element("p", "note", "The equations name no source.")]);
  selection.listeners.push((from) => highlight(pane, selection.rows, from !== "source"));
}

function setUpCode() {
  const pane = byId("code");
  function follow(from) {
    // What was inlined counts as its call, and what was merged away as the rest of its line.
    const chosen = new Set(selection.rows);
    const places = new Set([...chosen].map((at) => rows[at].place).filter(Boolean));
    const callers = [...chosen].map((at) => rows[at].parent);
    const neighbours = range(0, rows.length).filter((at) => places.has(rows[at].place));
    [chosen, callers, neighbours].some((set) => highlight(pane, new Set(set), from !== "code"));
  }
  tabs(byId("targets"), data.targets, (target) => {
    const { error, lines } = data.code[target];
    const made = (equations) => equations.flatMap((number) => rowsOfEquation.get(number) ?? []);
    const shown = lines.map(([spans, numbers], at) => textLine(at + 1, spans, made(numbers), "code"));
    fill(pane, error ? [element("p", "note", error)] : shown).scrollTop = 0;
    reveal(pane, pane.querySelector(".linked"));
    follow("targets");
  });
  selection.listeners.push(follow);
}

function equationLine(row, at, depth) {
  const line = element("div", row.backward ? "line backward" : "line", element("span", "toggle"));
  line.style.paddingLeft = `${depth * 2}ch`;
  row.head.split(/(:\S+)/).forEach((part, odd) => {
    line.append(odd % 2 ? element("span", "type", part) : part);
  });
  const isEquation = row.equation !== undefined;
  line.append(
    isEquation && row.head ? " = " : row.head && " ",
    element("span", isEquation ? "op" : "word", isEquation ? row.label : row.op),
    " " + row.operands,
    element("span", "settings", " " + row.settings),
  );
  linked(line, [at], "equations").onclick = () => selection.choose(range(at, row.end), "equations");
  return line;
}

function setUpEquations() {
  const pane = byId("equations");
  const depths = [];
  const lines = rows.map((row, at) => {
    depths[at] = row.parent === null ? 0 : depths[row.parent] + 1;
    return equationLine(row, at, depths[at]);
  });
  const hasInside = (at) => rows[at].end > at + 1;
  // JAX's own functions, whose equations have no line, start closed.
  const isTheUsers = (at) => range(at + 1, rows[at].end).some((inner) => rows[inner].own);
  const open = rows.map((_, at) => hasInside(at) && isTheUsers(at));

  function refresh() {
    rows.forEach(({ parent }, at) => {
      const hidden = parent !== null && (lines[parent].hidden || !open[parent]);
      if (lines[at].hidden !== hidden) lines[at].hidden = hidden;
      if (hasInside(at)) lines[at].firstChild.textContent = open[at] ? "▾" : "▸";
    });
  }

  for (const at of range(0, rows.length).filter(hasInside)) {
    lines[at].firstChild.onclick = (event) => {
      event.stopPropagation();
      open[at] = !open[at];
      refresh();
    };
  }
  pane.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    let at = ([...selection.rows][0] ?? -1) + step;
    while (lines[at]?.hidden) at += step;
    if (lines[at]) selection.choose(range(at, rows[at].end), "keys");
  };
  selection.listeners.push((from) => {
    const [first] = selection.rows;
    for (let at = rows[first]?.parent ?? null; at !== null; at = rows[at].parent) open[at] = true;
    refresh();
    highlight(pane, selection.rows, from !== "equations");
    byId("status").textContent = statusOf(first);
  });
  refresh();
  fill(pane, lines);
}

function statusOf(first) {
  if (first === undefined) return "";
  const { end, place, cost } = rows[first];
  const isOne = [...selection.rows].every((at) => first <= at && at < end);
  const count = [...selection.rows].filter((at) => rows[at].equation !== undefined).length;
  return isOne ? [place, cost].filter(Boolean).join(" · ") : `${count} equations`;
}

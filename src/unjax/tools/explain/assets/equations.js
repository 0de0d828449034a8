// The equations, in which calls and loops open and close.

function equationLine(row, at, depth) {
  const line = element("div", row.backward ? "line linked backward" : "line linked");
  line.style.paddingLeft = `${depth * 2}ch`;
  const head = row.head
    .split(/(:\S+)/)
    .map((part, odd) => element("span", odd % 2 ? "type" : "", part));
  line.append(
    element("span", "toggle"),
    fill(element("span"), head),
    row.head && (row.isEquation ? " = " : " "),
    element("span", row.isEquation ? "op" : "word", row.isEquation ? row.label : row.op),
    " " + row.operands,
    element("span", "settings", " " + row.settings),
  );
  return markNan(Object.assign(line, { at }), [at, at + 1]);
}

function describe(chosen) {
  if (!chosen.members.length) return "";
  if (chosen.outermost === undefined) return counted(chosen.equations.length, "equation");
  const { layer, place, cost } = rows[chosen.outermost];
  return [layer, place, cost].filter(Boolean).join(" · ");
}

function setUpEquations() {
  const pane = byId("equations");
  const depths = [];
  const lines = rows.map((row, at) => {
    depths[at] = row.parent === null ? 0 : depths[row.parent] + 1;
    return equationLine(row, at, depths[at]);
  });
  // JAX's own functions, whose equations have no line, start closed.
  const open = rows.map(({ end }, at) => range(at + 1, end).some((inner) => rows[inner].hasLine));
  const cursor = listCursor(pane, ".line:not([hidden])", (line) => {
    selection.choose(withInside([line.at]), line);
  });

  function refresh() {
    rows.forEach(({ parent }, at) => {
      const hidden = parent !== null && (lines[parent].hidden || !open[parent]);
      if (lines[at].hidden !== hidden) lines[at].hidden = hidden;
      if (hasInside(at)) lines[at].firstChild.textContent = open[at] ? "▾" : "▸";
    });
  }

  function setOpen(at, wanted) {
    open[at] = wanted;
    refresh();
  }

  for (const line of lines.filter(({ at }) => hasInside(at))) {
    line.firstChild.onclick = () => setOpen(line.at, !open[line.at]);
  }
  onKeys(pane, {
    ArrowRight: () => cursor.item && hasInside(cursor.item.at) && setOpen(cursor.item.at, true),
    ArrowLeft() {
      const at = cursor.item?.at;
      if (open[at]) setOpen(at, false);
      else cursor.land(lines[rows[at]?.parent]);
      reveal(pane, cursor.item);
    },
  });
  selection.listeners.push((from) => {
    const [first] = selection.rows.members;
    for (let at = rows[first]?.parent ?? null; at !== null; at = rows[at].parent) open[at] = true;
    refresh();
    for (const line of lines) line.classList.toggle("chosen", selection.rows.has(line.at));
    tell(pane, describe(selection.rows));
    cursor.put(lines[first]);
    if (from !== lines[first]) reveal(pane, lines[first]);
  });
  refresh();
  fill(pane, lines);
  reveal(pane, lines[rows.findIndex((row) => row.isEquation)]);
}

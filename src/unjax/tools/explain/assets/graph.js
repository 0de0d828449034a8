// The data-flow graph. Only what is open is laid out and drawn.

function setUpGraph() {
  const pane = byId("graph");
  const outermost = gathered(siblings(0, rows.length).map(rowNode));
  let [zoom, size, drawn] = [1, null, []];
  const holds = (node, set) => range(node.start, node.end).some((at) => set.has(at));

  function drawEdge(from, to, bow) {
    const [x1, y1] = [from.x + from.width, from.y + from.height / 2];
    const [x2, y2] = [to.x, to.y + to.height / 2];
    const reach = (x2 - x1) / 3;
    // A long, level edge would pass behind the nodes between its ends, as if it joined them.
    const lift = x2 - x1 > 80 ? Math.min((x2 - x1) / 6, bow) * (y1 + y2 > 2 * bow ? 1 : -1) : 0;
    const d = `M${x1},${y1} C${x1 + reach},${y1 + lift} ${x2 - reach},${y2 + lift} ${x2},${y2}`;
    return shape("path", { d, class: from.onPath && to.onPath ? "edge on-path" : "edge" });
  }

  function drawNode(node) {
    const row = rows[node.start];
    const label = (node.inside ? (node.open ? "▾ " : "▸ ") : "") + node.label;
    const about = node.isGroup ? `${node.end - node.start} rows` : `${row.head} ${row.place}`;
    const group = shape(
      "g",
      { class: "node", transform: `translate(${node.x},${node.y})` },
      shape("rect", { width: node.width, height: node.height, rx: 5 }, shape("title", {}, about)),
      shape("text", { x: 7, y: NODE_HEIGHT / 2, "pointer-events": "none" }, label),
    );
    group.classList.toggle("terminal", row.equation === undefined && !node.inside);
    group.classList.toggle("backward", row.backward);
    group.classList.toggle("on-path", node.onPath);
    group.classList.toggle("birth", holds(node, new Set(data.nan.birth)));
    group.classList.toggle("open", Boolean(node.open));
    group.onclick = (event) => {
      event.stopPropagation();
      if (node.inside) toggle(node);
      selection.choose(range(node.start, node.end), "graph");
    };
    drawn.push(Object.assign(node, { group }));
    if (node.open) group.append(drawLevel(node.children, NODE_HEIGHT - PADDING / 2));
    return group;
  }

  function drawLevel(nodes, top) {
    for (const node of nodes) node.onPath = holds(node, onPath);
    const middle = (Math.max(...nodes.map((node) => node.y + node.height)) + PADDING) / 2;
    const edges = nodes.flatMap((node) => node.needs.map((need) => drawEdge(need, node, middle)));
    return shape("g", { transform: `translate(0,${top})` }, ...edges, ...nodes.map(drawNode));
  }

  function draw() {
    [size, drawn] = [arrange(outermost), []];
    const viewBox = `0 ${-2 * PADDING} ${size.width} ${(size.height += 4 * PADDING)}`;
    pane.replaceChildren(shape("svg", { viewBox }, drawLevel(outermost, 0)));
    scale(zoom);
  }

  function toggle(node) {
    node.open = !node.open;
    draw();
    reveal(pane, node.group.firstChild, true);
  }

  function scale(wanted) {
    zoom = Math.min(Math.max(wanted, 0.05), 3);
    pane.firstChild.setAttribute("width", size.width * zoom);
    pane.firstChild.setAttribute("height", size.height * zoom);
  }

  const fitting = () => Math.min(pane.clientWidth / size.width, pane.clientHeight / size.height, 1);

  // Opens what hides the one row that was chosen elsewhere.
  function openTo(at) {
    let node = { children: outermost };
    while ((node = node.children.find(({ start, end }) => start <= at && at < end))) {
      if (!node.inside || (node.start === at && !node.isGroup)) break;
      node.open = true;
      node.children ??= node.inside();
    }
    draw();
  }

  selection.listeners.push((from) => {
    if (from !== "graph" && selection.rows.size === 1) openTo([...selection.rows][0]);
    const isChosen = (node) => !node.open && holds(node, selection.rows);
    for (const node of drawn) node.group.classList.toggle("chosen", isChosen(node));
    if (from !== "graph") reveal(pane, drawn.find(isChosen)?.group, true);
  });
  byId("zoom-in").onclick = () => scale(zoom * 1.25);
  byId("zoom-out").onclick = () => scale(zoom / 1.25);
  byId("zoom-fit").onclick = () => scale(fitting());
  byId("nan-key").hidden = !onPath.size;
  draw();
  scale(Math.max(fitting(), 0.95));
}

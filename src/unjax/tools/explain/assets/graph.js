// The data-flow graph. Only what is open is laid out and drawn.

const [ZOOM_STEP, READABLE_ZOOM] = [1.25, 0.85];

const spanOf = (node) => [node.start, node.end];
const isOnPath = (node) => nanPath.countIn(spanOf(node)) > 0;

// A closed group may hold a NaN in one place and give a finite value in another.
function carriesNan(from, to) {
  const isInside = (at) => from.start <= at && at < from.end && nanPath.has(at);
  if (!isOnPath(from) || !isOnPath(to)) return false;
  return range(to.start, to.end).some((at) => nanPath.has(at) && rows[at].needs.some(isInside));
}

function drawEdge(way) {
  const isRed = carriesNan(way[0], way.at(-1));
  return shape("path", { d: edgePath(way), class: isRed ? "edge on-path" : "edge" });
}

function drawNode(node) {
  const row = rows[node.start];
  const mark = node.children.length ? (node.open ? "▾ " : "▸ ") : "";
  const about = node.isGroup ? node.label : `${row.head} ${row.place}`;
  node.box = shape(
    "rect",
    { width: node.width, height: node.height, rx: 5 },
    shape("title", {}, about),
  );
  const drawn = shape(
    "g",
    { class: "node", transform: `translate(${node.x},${node.y})` },
    node.box,
    shape("text", { x: 7, y: NODE_HEIGHT / 2 }, mark + shortLabel(node)),
  );
  drawn.classList.toggle("terminal", !row.isEquation && (node.isGroup || !node.children.length));
  drawn.classList.toggle("backward", row.backward);
  drawn.classList.toggle("open", Boolean(node.open));
  if (node.open) drawn.append(drawLevel(node.children, node.body, TITLE_HEIGHT));
  return markNan(Object.assign(drawn, { node }), spanOf(node));
}

function drawLevel(nodes, { edges }, top) {
  const level = shape("g", { transform: `translate(0,${top})` });
  const lines = edges.map(drawEdge);
  const inFront = lines.filter((line) => line.classList.contains("on-path"));
  return fill(level, [...lines, ...inFront, ...nodes.map(drawNode)]);
}

class Graph {
  constructor(pane) {
    this.canvas = shape("g", {});
    pane.append(shape("svg", {}, this.canvas));
    this.view = new Viewport(pane, this.canvas);
    this.cursor = new Cursor(
      pane,
      () => this.drawn,
      (drawn) => this.choose(drawn.node),
    );
    pane.onclick = ({ target }) =>
      this.view.wasDragged || this.press(target.closest(".node")?.node);
    onKeys(pane, {
      ArrowRight: () => this.setOpen(this.current, true),
      ArrowLeft: () => this.leave(),
      Enter: () => this.setOpen(this.current, !this.current?.open),
      "+": () => this.zoom(ZOOM_STEP),
      "=": () => this.zoom(ZOOM_STEP),
      "-": () => this.zoom(1 / ZOOM_STEP),
    });
    selection.listeners.push((from) => this.follow(from));
    this.collapse();
  }

  get drawn() {
    return [...this.canvas.querySelectorAll(".node")];
  }

  get current() {
    return this.cursor.item?.node;
  }

  draw() {
    const kept = this.current;
    this.size = arrange(data.graph);
    this.canvas.replaceChildren(drawLevel(data.graph, this.size, 0));
    this.cursor.put(this.drawn.find(({ node }) => node === kept));
    this.highlight();
  }

  highlight() {
    for (const drawn of this.drawn) {
      const count = selection.rows.countIn(spanOf(drawn.node));
      drawn.classList.toggle("chosen", count > 0 && !drawn.node.open);
    }
  }

  choose(node) {
    this.cursor.put(node.box.parentNode);
    selection.choose(range(node.start, node.end), this);
    this.view.reveal(node.box);
  }

  press(node) {
    if (!node) return;
    this.setOpen(node, !node.open);
    this.choose(node);
  }

  // Its corner stays where it is on the screen.
  setOpen(node, wanted) {
    if (!node?.children.length) return;
    const before = node.box.getBoundingClientRect();
    node.open = wanted;
    this.draw();
    const after = node.box.getBoundingClientRect();
    this.view.moveBy(before.x - after.x, before.y - after.y);
    this.view.reveal(node.box);
  }

  // Closes the current node, or else goes to the one around it.
  leave() {
    if (this.current?.open) this.setOpen(this.current, false);
    else this.cursor.land(this.cursor.item?.parentNode.closest(".node"));
  }

  zoom(factor) {
    this.view.zoomOn(factor, this.current?.box);
  }

  collapse() {
    const close = (node) => Object.assign(node, { open: false }).children.forEach(close);
    data.graph.forEach(close);
    // One group that is all of the program would say nothing.
    const count = rows.filter((row) => row.parent !== null || row.isEquation).length;
    const holdsAll = (node) => node.children.length && node.end - node.start > 0.8 * count;
    for (let node = data.graph.find(holdsAll); node; node = node.children.find(holdsAll)) {
      node.open = true;
    }
    this.draw();
    this.view.fit(this.size, READABLE_ZOOM);
    this.follow(this);
  }

  // Opens each node that has all the chosen rows inside it, and more.
  openToChosen() {
    const { members, outermost } = selection.rows;
    const hides = (node) =>
      selection.rows.countIn(spanOf(node)) === members.length &&
      node.children.length &&
      (node.isGroup ? node.end - node.start > members.length : node.start !== outermost);
    for (let node = data.graph.find(hides); node; node = node.children.find(hides))
      node.open = true;
    this.draw();
  }

  follow(from) {
    if (from !== this && selection.rows.members.length) this.openToChosen();
    this.highlight();
    if (from === this && this.current) return;
    this.cursor.put(this.canvas.querySelector(".chosen"));
    this.view.reveal(this.current?.box);
  }
}

function setUpGraph() {
  const graph = new Graph(byId("graph"));
  byId("zoom-in").onclick = () => graph.zoom(ZOOM_STEP);
  byId("zoom-out").onclick = () => graph.zoom(1 / ZOOM_STEP);
  byId("zoom-fit").onclick = () => graph.view.fit(graph.size);
  byId("collapse").onclick = () => graph.collapse();
  byId("nan-key").hidden = !nanPath.members.length;
}

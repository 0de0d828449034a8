// The nodes of the graph, and their places. A node stands for a run of rows.

const MOST_NODES = 48; // Side by side. More are gathered into groups that open like calls.
const [NODE_HEIGHT, LETTER_WIDTH, COLUMN_GAP, ROW_GAP, PADDING] = [22, 6.7, 22, 14, 10];

function rowNode(at) {
  const row = rows[at];
  const label = row.label.length > 28 ? "…" + row.label.slice(-27) : row.label;
  const inside = row.end > at + 1 ? () => gathered(siblings(at + 1, row.end).map(rowNode)) : null;
  return { start: at, end: row.end, label, inside };
}

function groupNode(members, label) {
  if (members.length === 1) return members[0];
  const [start, end] = [members[0].start, members.at(-1).end];
  const inside = () => (members.length > MOST_NODES ? chunks(members) : members);
  return { start, end, label: label ?? `rows ${start + 1}–${end}`, inside, isGroup: true };
}

function siblings(start, end) {
  const found = [];
  for (let at = start; at < end; at = rows[at].end) found.push(at);
  return found;
}

// By source line if that is enough, and then into equal runs.
function gathered(nodes) {
  if (nodes.length <= MOST_NODES) return nodes;
  const nameOf = ({ start }) =>
    rows[start].op === "argument" ? "arguments" : rows[start].place.replace(/^.*:/, "line ");
  const keyOf = (node) => [nameOf(node), rows[node.start].place, rows[node.start].backward].join();
  const runs = [];
  for (const node of nodes) {
    if (runs.length && keyOf(runs.at(-1)[0]) === keyOf(node)) runs.at(-1).push(node);
    else runs.push([node]);
  }
  const groups = runs.map((run) => groupNode(run, nameOf(run[0]) || null));
  return groups.length > MOST_NODES ? chunks(groups) : groups;
}

function chunks(nodes) {
  const size = Math.ceil(nodes.length / Math.min(MOST_NODES / 2, Math.sqrt(nodes.length)));
  const count = Math.ceil(nodes.length / size);
  return range(0, count).map((at) => groupNode(nodes.slice(at * size, (at + 1) * size)));
}

// Gives each node its `needs`: the nodes beside it whose values it uses.
function connect(nodes) {
  const owners = new Map();
  for (const node of nodes) {
    const own = siblings(node.start, node.end);
    const needed = own.flatMap((at) => rows[at].needs).map((at) => owners.get(at));
    node.needs = [...new Set(needed)].filter(Boolean);
    for (const at of own) owners.set(at, node);
  }
}

// Each node goes as far right as its users let it, so that a value is made near its use.
function columnsOf(nodes) {
  const column = new Map();
  for (const node of nodes) {
    column.set(node, Math.max(-1, ...node.needs.map((need) => column.get(need))) + 1);
  }
  const limit = new Map();
  for (const node of nodes.toReversed()) {
    if (limit.has(node)) column.set(node, limit.get(node));
    for (const need of node.needs) {
      limit.set(need, Math.min(limit.get(need) ?? Infinity, column.get(node) - 1));
    }
  }
  const columns = [];
  for (const node of nodes) (columns[column.get(node)] ??= []).push(node);
  return columns.filter(Boolean);
}

function measure(node) {
  const width = (node.label.length + (node.inside ? 2 : 0)) * LETTER_WIDTH + 14;
  const body = node.open ? arrange((node.children ??= node.inside())) : null;
  node.width = body ? Math.max(width, body.width) : width;
  node.height = body ? body.height + NODE_HEIGHT - PADDING / 2 : NODE_HEIGHT;
}

// Sets each node's place and size, and gives the size of them all.
function arrange(nodes) {
  connect(nodes);
  nodes.forEach(measure);
  const columns = columnsOf(nodes);
  const heightOf = (column) => column.reduce((sum, node) => sum + node.height + ROW_GAP, -ROW_GAP);
  const height = Math.max(...columns.map(heightOf));
  const pull = ({ needs }) =>
    needs.reduce((sum, need) => sum + need.y + need.height / 2, 0) / needs.length || 0;
  let x = PADDING;
  for (const column of columns) {
    const width = Math.max(...column.map((node) => node.width));
    let y = PADDING + (height - heightOf(column)) / 2;
    for (const node of column.sort((a, b) => pull(a) - pull(b))) {
      [node.x, node.y] = [x + (width - node.width) / 2, y];
      y += node.height + ROW_GAP;
    }
    x += width + COLUMN_GAP;
  }
  return { width: x - COLUMN_GAP + PADDING, height: height + 2 * PADDING };
}

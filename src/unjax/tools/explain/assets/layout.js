// Places the nodes of the graph in columns, and finds a way for each edge between them.
//
// An edge that skips columns has a lane in each, which takes its place there as a node does. It
// bends only in the gaps between columns, so it passes behind nothing.

const [NODE_HEIGHT, LETTER_WIDTH, COLUMN_GAP, ROW_GAP, LANE_GAP, PADDING] = [
  22, 6.7, 28, 10, 5, 10,
];
const TITLE_HEIGHT = NODE_HEIGHT - PADDING / 2;

const shortLabel = ({ label }) =>
  label.length > 36 ? label.slice(0, 15) + "…" + label.slice(-20) : label;
const middleOf = (item) => item.y + item.height / 2;
const greatest = (numbers, least) => numbers.reduce((a, b) => Math.max(a, b), least);

// Gives each node its `needs`: the nodes beside it whose values it uses.
function connect(nodes) {
  const owners = new Map();
  for (const node of nodes) {
    const needed = new Set();
    for (let at = node.start; at < node.end; at = rows[at].end) {
      for (const need of rows[at].needs) needed.add(owners.get(need));
      owners.set(at, node);
    }
    node.needs = [...needed].filter((need) => need && need !== node);
  }
}

// Each node goes as far right as its users let it, so that a value is made near its use.
function setColumns(nodes) {
  for (const node of nodes)
    node.column =
      greatest(
        node.needs.map((need) => need.column),
        -1,
      ) + 1;
  const limit = new Map();
  for (const node of nodes.toReversed()) {
    node.column = limit.get(node) ?? node.column;
    for (const need of node.needs) {
      limit.set(need, Math.min(limit.get(need) ?? Infinity, node.column - 1));
    }
  }
}

// The nodes and lanes of each column, and each edge as the items that it goes through.
function withLanes(nodes) {
  const columns = range(
    0,
    greatest(
      nodes.map((node) => node.column),
      0,
    ) + 1,
  ).map(() => []);
  const ways = new Map(nodes.map((node) => [node, [node]])); // The edges of a node share its lanes.
  const edges = nodes.flatMap((node) => {
    columns[node.column].push(node);
    const arriving = node.needs.map((need) => {
      const way = ways.get(need);
      while (need.column + way.length < node.column) {
        const lane = { isLane: true, width: 0, height: 0, before: [way.at(-1)] };
        columns[need.column + way.length].push(lane);
        way.push(lane);
      }
      return [...way.slice(0, node.column - need.column), node];
    });
    node.before = arriving.map((way) => way.at(-2));
    return arriving;
  });
  return { columns, edges };
}

// Stacks a column's items in the order of where they want to be, as near to there as they fit.
function stack(column) {
  const runs = []; // Items that touch, and so move together.
  let offset = 0;
  column
    .sort((a, b) => a.wanted - b.wanted)
    .forEach((item, at) => {
      const above = column[at - 1];
      if (above) offset += above.height + (above.isLane && item.isLane ? LANE_GAP : ROW_GAP);
      item.y = offset;
      let run = { items: [item], shift: item.wanted - middleOf(item) };
      while (runs.length && runs.at(-1).shift > run.shift) {
        const last = runs.pop();
        const items = last.items.concat(run.items);
        const pull = last.shift * last.items.length + run.shift * run.items.length;
        run = { items, shift: pull / items.length };
      }
      runs.push(run);
    });
  for (const { items, shift } of runs) for (const item of items) item.y += shift;
}

// Sweeps over the columns in both directions. Each item wants to be level with its neighbours.
function setHeights(columns) {
  const items = columns.flat();
  for (const item of items) Object.assign(item, { after: [], y: 0 });
  for (const item of items) for (const earlier of item.before) earlier.after.push(item);
  for (const side of ["before", "after", "before", "after"]) {
    for (const column of side === "before" ? columns : columns.toReversed()) {
      for (const item of column) {
        const near = item[side].length ? item[side] : [item];
        item.wanted = near.reduce((sum, other) => sum + middleOf(other), 0) / near.length;
      }
      stack(column);
    }
  }
  const top = -greatest(
    items.map((item) => -item.y),
    -Infinity,
  );
  for (const item of items) item.y += PADDING - top;
  return (
    greatest(
      items.map((item) => item.y + item.height),
      0,
    ) + PADDING
  );
}

function measure(node) {
  const width = (shortLabel(node).length + (node.children.length ? 2 : 0)) * LETTER_WIDTH + 14;
  node.body = node.open ? arrange(node.children) : null;
  node.width = Math.max(width, node.body?.width ?? 0);
  node.height = node.body ? node.body.height + TITLE_HEIGHT : NODE_HEIGHT;
}

// Sets each node's place and size. Gives the size of them all, and the edges.
function arrange(nodes) {
  connect(nodes);
  nodes.forEach(measure);
  setColumns(nodes);
  const { columns, edges } = withLanes(nodes);
  let left = PADDING;
  for (const column of columns.filter((items) => items.length)) {
    const right =
      left +
      greatest(
        column.map((item) => item.width),
        0,
      );
    for (const item of column)
      Object.assign(item, { left, right, x: (left + right - item.width) / 2 });
    left = right + COLUMN_GAP;
  }
  return { width: left - COLUMN_GAP + PADDING, height: setHeights(columns), edges };
}

// Level through each column, and curved between two.
function edgePath(way) {
  const steps = way.slice(1).map((item, at) => {
    const [from, to, bend] = [middleOf(way[at]), middleOf(item), item.left - COLUMN_GAP / 2];
    return `H${way[at].right}C${bend},${from} ${bend},${to} ${item.left},${to}`;
  });
  return `M${way[0].x + way[0].width},${middleOf(way[0])}${steps.join("")}H${way.at(-1).x}`;
}

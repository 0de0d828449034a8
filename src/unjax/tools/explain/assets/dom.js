// The data, and ways to show it. Text only ever reaches the page as a text node.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = data.rows;
const onPath = new Set(data.nan.path);
const range = (start, end) => Array.from({ length: end - start }, (_, at) => start + at);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

// Spreading a long list into arguments would overflow the stack.
function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
  return parent;
}

function push(map, key, value) {
  if (!map.has(key)) map.set(key, []);
  map.get(key).push(value);
}

// Scrolls one pane only, and only if it has to.
function reveal(pane, target, sideways = false) {
  if (!target) return;
  const [outer, inner] = [pane.getBoundingClientRect(), target.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom - 12) {
    pane.scrollTop += inner.top - outer.top - outer.height * 0.6;
  }
  const margin = inner.width < outer.width / 4 ? outer.width / 4 : 0;
  if (sideways && (inner.left < outer.left || inner.right > outer.right - margin)) {
    pane.scrollLeft += inner.left - outer.left - Math.max(outer.width - inner.width, 20) / 2;
  }
}

function tabs(bar, labels, show) {
  const buttons = Object.entries(labels).map(([key, label]) => {
    const button = element("button", "", label);
    button.onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      show(key);
    };
    return button;
  });
  bar.append(...buttons);
  buttons[0].click();
}

// The chosen rows. Each view listens, and is told which view made the choice.
const selection = {
  rows: new Set(),
  listeners: [],
  choose(chosen, from) {
    this.rows = new Set(chosen);
    for (const listener of this.listeners) listener(from);
  },
};

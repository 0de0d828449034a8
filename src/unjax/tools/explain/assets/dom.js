// The data, and ways to show it. Text only ever reaches the page as a text node.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = data.rows;
const range = (start, end) => Array.from({ length: end - start }, (_, at) => start + at);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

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

// Scrolls one pane only, and only if it has to.
function reveal(pane, target) {
  if (!target) return;
  const [outer, inner] = [pane.getBoundingClientRect(), target.getBoundingClientRect()];
  if (inner.top < outer.top + 24 || inner.bottom > outer.bottom - 12) {
    pane.scrollTop += inner.top - outer.top - outer.height * 0.45;
  }
}

// Buttons of which one is pressed. It starts with the first.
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
  return bar;
}

// Puts a sentence under a pane, or takes it away.
function tell(pane, text) {
  pane.nextElementSibling.textContent = text;
}

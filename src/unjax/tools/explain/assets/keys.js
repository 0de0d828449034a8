// The keyboard. A pane takes the focus as a whole, and has a cursor on one of its items.

// Runs the action for a key, if there is one, in place of what the browser would do.
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const isOurs = event.target === target && !(event.ctrlKey || event.metaKey || event.altKey);
    if (!isOurs || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

class Cursor {
  // `items` gives the elements that are shown, in order. `choose` gets the one that it lands on.
  constructor(pane, items, choose) {
    Object.assign(this, { pane, items, choose, item: null });
    onKeys(pane, {
      ArrowDown: () => this.move(1),
      ArrowUp: () => this.move(-1),
      PageDown: () => this.move(12),
      PageUp: () => this.move(-12),
      Home: () => this.land(items()[0]),
      End: () => this.land(items().at(-1)),
      Enter: () => this.move(0),
      " ": () => this.move(0),
    });
  }

  // Without choosing the item.
  put(item) {
    this.item?.classList.remove("cursor");
    this.item = item ?? null;
    this.item?.classList.add("cursor");
  }

  land(item) {
    if (!item) return;
    this.put(item);
    this.choose(item);
  }

  move(step) {
    const items = this.items();
    const at = items.indexOf(this.item);
    this.land(items[at < 0 ? 0 : Math.min(Math.max(at + step, 0), items.length - 1)]);
  }
}

// The same for a pane that scrolls, whose items can be clicked too.
function listCursor(pane, selector, choose) {
  const items = () => [...pane.querySelectorAll(selector)];
  const cursor = new Cursor(pane, items, choose);
  pane.addEventListener("keydown", (event) => event.defaultPrevented && reveal(pane, cursor.item));
  pane.addEventListener("click", ({ target }) => cursor.land(target.closest(selector)));
  return cursor;
}

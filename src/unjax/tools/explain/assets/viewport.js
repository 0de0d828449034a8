// Which part of the graph is seen. The mouse drags it, and the wheel zooms.

const [LEAST_ZOOM, MOST_ZOOM, LEAST_DRAG, MARGIN, CLEARANCE] = [0.02, 3, 4, 16, 50];

class Viewport {
  constructor(pane, canvas) {
    Object.assign(this, { pane, canvas, x: 0, y: 0, zoom: 1, wasDragged: false });
    pane.addEventListener("wheel", (event) => this.turn(event), { passive: false });
    pane.addEventListener("pointerdown", (event) => event.button || this.drag(event));
  }

  moveBy(dx, dy) {
    [this.x, this.y] = [this.x + dx, this.y + dy];
    this.canvas.setAttribute("transform", `translate(${this.x},${this.y}) scale(${this.zoom})`);
  }

  // The point of the screen stays where it is.
  zoomAt(factor, { x, y }) {
    const frame = this.pane.getBoundingClientRect();
    const zoom = Math.min(Math.max(this.zoom * factor, LEAST_ZOOM), MOST_ZOOM);
    const gain = 1 - zoom / this.zoom;
    this.zoom = zoom;
    this.moveBy((x - frame.x - this.x) * gain, (y - frame.y - this.y) * gain);
  }

  // About an element, which then is in view; or else about the middle.
  zoomOn(factor, kept) {
    const { x, y, width, height } = (kept ?? this.pane).getBoundingClientRect();
    this.zoomAt(factor, { x: x + width / 2, y: y + height / 2 });
    this.reveal(kept);
  }

  turn(event) {
    event.preventDefault();
    const pixels = event.deltaMode ? 30 : 1;
    this.zoomAt(Math.exp(-event.deltaY * pixels * 0.002), event);
    this.moveBy(-event.deltaX * pixels, 0);
  }

  drag(start) {
    let last = start;
    const listening = new AbortController();
    const follow = (event) => {
      this.wasDragged ||= Math.hypot(event.x - start.x, event.y - start.y) > LEAST_DRAG;
      if (!this.wasDragged) return;
      this.moveBy(event.x - last.x, event.y - last.y);
      last = event;
    };
    this.wasDragged = false;
    addEventListener("pointermove", follow, { signal: listening.signal });
    for (const end of ["pointerup", "pointercancel"]) {
      addEventListener(end, () => listening.abort(), { signal: listening.signal });
    }
  }

  // Shows all of something of this size; or, if that takes less than the `least` zoom, its start.
  fit({ width, height }, least = LEAST_ZOOM) {
    const { clientWidth, clientHeight } = this.pane;
    this.zoom = Math.max(Math.min(clientWidth / width, clientHeight / height, 1), least);
    this.x = Math.max(clientWidth - width * this.zoom, 0) / 2;
    this.y = (clientHeight - height * this.zoom) / 2;
    this.moveBy(0, 0);
  }

  // Brings an element to the middle, unless it is in view. Of a large one, the top left corner.
  reveal(target) {
    if (!target) return;
    const [outer, inner] = [this.pane.getBoundingClientRect(), target.getBoundingClientRect()];
    const shift = (start, size) => {
      const [gap, room] = [inner[start] - outer[start], outer[size] - inner[size]];
      const clear = Math.min(CLEARANCE, Math.max(room, 0) / 4);
      const isSeen = gap >= clear && gap <= (room > 0 ? room - clear : outer[size] / 2);
      return isSeen ? 0 : Math.max(room / 2, Math.min(MARGIN, Math.abs(room))) - gap;
    };
    this.moveBy(shift("x", "width"), shift("y", "height"));
  }
}

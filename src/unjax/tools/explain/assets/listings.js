// The source and the generated code. A line computes its `own` rows, and leads to those `around`.

function textLine([number, spans, own, around]) {
  const line = element("div", own.length || around.length ? "line linked" : "line");
  line.dataset.number = number;
  for (let at = 0; at < spans.length; at += 2) {
    line.append(spans[at] ? element("span", spans[at], spans[at + 1]) : spans[at + 1]);
  }
  return markNan(Object.assign(line, { own, around }), own);
}

function markNan(shown, runs) {
  shown.classList.toggle("on-path", nanPath.countIn(runs) > 0);
  shown.classList.toggle("birth", nanBirth.countIn(runs) > 0);
  return shown;
}

class TextPane {
  // `missing` says why some of the chosen equations have no line here.
  constructor(pane, missing) {
    Object.assign(this, { pane, missing });
    this.cursor = listCursor(pane, ".line", (line) => {
      selection.choose(rowsIn([...line.own, ...line.around]), line);
    });
    selection.listeners.push((from) => this.follow(from));
  }

  get lines() {
    return this.cursor.items();
  }

  follow(from) {
    const chosen = selection.rows;
    for (const line of this.lines) {
      const isChosen = line === from || chosen.countIn(line.own) > 0;
      line.classList.toggle("chosen", isChosen);
      line.classList.toggle("around", !isChosen && chosen.countIn(line.around) > 0);
    }
    const isOwn = from?.parentNode === this.pane;
    const isIdle = isOwn && !chosen.members.length;
    tell(this.pane, isIdle ? "This line computes no equation." : this.missing(chosen));
    this.cursor.put(isOwn ? from : this.pane.querySelector(".chosen"));
    reveal(this.pane, this.cursor.item);
  }
}

// Says something of some of the chosen equations, as in "3 of the 8 equations are folded."
function someAre(count, chosen, what) {
  const all = chosen.equations.length;
  if (!count) return "";
  if (all === 1) return `This equation is ${what}.`;
  const some = count === all ? "All" : `${count} of the`;
  return `${some} ${counted(all, "equation")} ${count === 1 ? "is" : "are"} ${what}.`;
}

function setUpSource() {
  const pane = byId("source");
  const shown = data.files.flatMap(({ name, lines }) => [
    element("div", "file", name),
    ...lines.flatMap((line, at) => {
      const skips = at && lines[at - 1][0] < line[0] - 1;
      return skips ? [element("div", "gap"), textLine(line)] : [textLine(line)];
    }),
  ]);
  fill(pane, shown.length ? shown : [element("p", "note", "The equations name no source.")]);
  const placed = new RowSet(shown.flatMap((line) => rowsIn(line.own ?? [])));
  return new TextPane(pane, (chosen) => {
    const count = chosen.equations.filter((at) => !placed.has(at)).length;
    return someAre(count, chosen, "from no line that JAX has recorded");
  });
}

// Why the chosen equations that no line computes have none.
function whyUnlinked({ error, lines, removed }, chosen) {
  if (error) return "";
  const computed = new RowSet(lines.flatMap(([, , own]) => rowsIn(own)));
  const unlinked = chosen.equations.filter((at) => !computed.countIn([at, rows[at].end]));
  const reasons = Object.entries(removed).filter(([, runs]) => chosen.countIn(runs));
  const explained = reasons.reduce((sum, [, runs]) => sum + chosen.countIn(runs), 0);
  const why = reasons.length === 1 ? `: ${reasons[0][0]}` : "";
  const lost = someAre(unlinked.length - explained, chosen, "linked to no line");
  return `${someAre(explained, chosen, "optimised away" + why)} ${lost}`.trim();
}

function setUpCode() {
  let code;
  const pane = byId("code");
  const text = new TextPane(pane, (chosen) => whyUnlinked(code, chosen));
  tabs(byId("targets"), data.targets, (target) => {
    code = data.code[target];
    fill(pane, code.error ? [element("p", "note", code.error)] : code.lines.map(textLine));
    pane.scrollTop = 0;
    reveal(pane, pane.querySelector(".linked"));
    text.follow(null);
  });
  return text;
}

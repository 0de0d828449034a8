// The search, through the source, the equations with their layers and scopes, and the code.

// Each match is a function that chooses it.
function matchesOf(wanted, source, code) {
  const has = (text) => text.toLowerCase().includes(wanted.toLowerCase());
  const inText = ({ lines, cursor }) =>
    lines.filter((line) => has(line.textContent)).map((line) => () => cursor.land(line));
  const inRows = range(0, rows.length).filter((at) => {
    const { head, op, label, layer, scopes } = rows[at];
    return [head, op, label, layer ?? "", scopes ?? ""].some(has);
  });
  const choosing = (at) => () => selection.choose(withInside([at]), null);
  return [...inText(source), ...inRows.map(choosing), ...inText(code)];
}

function setUpSearch(source, code) {
  const [input, status] = [byId("search"), byId("matches")];
  let position = -1;

  // It searches afresh each time, since the code may be another target's by now.
  function step(by) {
    const matches = input.value ? matchesOf(input.value, source, code) : [];
    position = matches.length ? (position + by + matches.length) % matches.length : -1;
    if (matches.length) matches[position]();
    else selection.choose([], null);
    status.textContent = matches.length
      ? `${position + 1} of ${matches.length}`
      : input.value && "No match";
    byId("previous").disabled = byId("next").disabled = !matches.length;
  }

  input.oninput = () => {
    position = -1;
    step(1);
  };
  onKeys(input, { Enter: ({ shiftKey }) => step(shiftKey ? -1 : 1) });
  byId("previous").onclick = () => step(-1);
  byId("next").onclick = () => step(1);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      input.value = "";
      input.oninput();
    } else if (event.key === "/" && event.target !== input) {
      event.preventDefault();
      input.focus();
      input.select();
    }
  });
}

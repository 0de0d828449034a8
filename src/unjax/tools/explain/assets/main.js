// The header, and the start.

function setUpHeader() {
  for (const [value, label] of data.figures) {
    byId("figures").append(element("dt", "", value), element("dd", "", label));
  }
  byId("search").oninput = ({ target: { value } }) => {
    const matches = ({ head, op, label }) => `${head} ${op} ${label}`.includes(value);
    selection.choose(value ? range(0, rows.length).filter((at) => matches(rows[at])) : [], "search");
  };
  byId("theme").onclick = () => {
    const { style } = document.documentElement;
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
  };
}

setUpHeader();
setUpSource();
setUpEquations();
setUpCode();
setUpGraph();
setUpTables();
selection.choose(data.nan.birth, "start");

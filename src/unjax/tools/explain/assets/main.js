// The header, and the start.

const THEME_KEY = "unjax explain theme";

// A notebook's frame has no storage, and throws when it is asked for.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function setUpTheme() {
  const { style } = document.documentElement;
  style.colorScheme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? "";
  byId("theme").onclick = () => {
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME_KEY, style.colorScheme));
  };
}

function setUpFigures() {
  const figures = data.figures.map(([value, label]) =>
    element("li", "", element("b", "", value), " " + label),
  );
  fill(byId("figures"), figures);
}

setUpTheme();
setUpFigures();
setUpSearch(setUpSource(), setUpCode());
setUpEquations();
setUpGraph();
setUpTables();
selection.choose(nanBirth.members, null);

// Shows the value of a token or a head to whoever points at it, taps it, or reaches it by arrow key.
// A group has `data-readout`, the id of its <output>. A group with `data-columns` is a table of heads.
function follow(group) {
  const cells = [...group.querySelectorAll("[data-value]")];
  const output = document.getElementById(group.dataset.readout);
  const columns = Number(group.dataset.columns ?? 0);
  let current = null;

  function name(place) {
    if (columns === 1) return `Layer ${place}`;
    if (columns) return `Layer ${Math.floor(place / columns)}, head ${place % columns}`;
    const { textContent, dataset } = cells[place];
    const text = `“${textContent.replaceAll("\n", "↵")}”`;
    return dataset.tokens ? `${text}, the sum of ${dataset.tokens} tokens` : text;
  }

  function show(place) {
    if (!cells[place]) return;
    cells[current]?.classList.remove("current");
    current = place;
    cells[place].classList.add("current");
    const cursor = group.querySelector(".cursor");
    cursor?.setAttribute("x", place % columns);
    cursor?.setAttribute("y", Math.floor(place / columns));
    cursor?.setAttribute("visibility", "visible");
    output.textContent = `${name(place)}: ${cells[place].dataset.value}`;
  }

  for (const event of ["pointerover", "click"]) {
    group.addEventListener(event, ({ target }) => show(cells.indexOf(target.closest("[data-value]"))));
  }
  group.addEventListener("focus", () => show(current ?? 0));
  group.addEventListener("keydown", (event) => {
    const row = columns || 10;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row };
    const place = { Home: 0, End: cells.length - 1 }[event.key] ?? current + steps[event.key];
    if (Number.isNaN(place) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(place);
    cells[current].scrollIntoView({ block: "nearest" });
  });
}

document.querySelectorAll("[data-readout]").forEach(follow);

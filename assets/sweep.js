// Brings a sweep into view, and reports a click on a cell of its heat map (ui/playground/sweep.py).

export default function ({ data, parentElement, setTriggerValue }) {
  const sweep = parentElement.closest(".st-key-sweep");
  const cellOf = ({ target }) => target.closest("[data-cell]")?.dataset.cell;
  const send = (cell) => cell && setTriggerValue("cell", { axes: data.axes, at: cell.split(",").map(Number) });
  // The table is replaced as it fills in, which would swallow a plain click.
  sweep.onpointerdown = (event) => (sweep.pressed = event.button ? null : cellOf(event));
  sweep.onpointerup = (event) => cellOf(event) === sweep.pressed && send(sweep.pressed);
  sweep.onclick = (event) => event.detail === 0 && send(cellOf(event)); // from the keyboard

  if (sweep.shown === String(data.axes)) return;
  sweep.shown = String(data.axes);
  // The page is still growing, so the sweep is followed until the visitor turns to something else.
  const follow = new ResizeObserver(() => sweep.scrollIntoView({ block: "nearest" }));
  for (const part of [sweep, sweep.closest("[data-testid=stMainBlockContainer]")]) follow.observe(part);
  const listening = new AbortController();
  function letGo({ type, target }) {
    if (type === "pointerdown" && sweep.contains(target)) return; // the map above may be drawn after a click on Stop
    follow.disconnect();
    listening.abort();
  }
  for (const name of ["wheel", "touchmove", "pointerdown", "keydown"]) {
    addEventListener(name, letGo, { capture: true, passive: true, signal: listening.signal });
  }
}

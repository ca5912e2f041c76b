// The playground's figures of a run, as SVG: the shared space, a bit's boundary and the objective.
// ui/playground/run_map.py makes the data. Training is played here, so that no frame needs the server.

const SECONDS_A_FRAME = 0.55;
const REST = 0.3; // the share of a frame's time before it starts to slide
const SECONDS_AT_THE_START = 2; // long enough to read the caption, and to pause
const HOVER_PIXELS = 16;
const PICTURE_PIXELS = 34;
const KEY_LINE = 17;
const LONGEST_HOLD_MS = 300; // after which the page is drawn as it stands, with its old result marked
const FIELDS = { metadata: 2, scriptFinished: 6, sessionStatus: 9 }; // of Streamlit's ForwardMsg
const MARGIN = { left: 26, right: 6, top: 4, bottom: 24 };

// Every piece of a user's text passes through here.
const escaped = (value) => String(value).replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const tag = (name, attributes, inside = "") =>
  `<${name} ${Object.entries(attributes).map(([key, value]) => `${key}="${escaped(value)}"`).join(" ")}>${inside}</${name}>`;
const text = (x, y, words, more = {}) => tag("text", { x, y, fill: "currentColor", "text-anchor": "middle", ...more }, escaped(words));
const point = ([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`;
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const blend = (from, to, share) =>
  Array.isArray(from) ? from.map((value, i) => blend(value, to[i], share)) : from + (to - from) * share;

// A shape for each view, so that colour is left for the classes.
function mark(view, [x, y], radius, colour, more = {}) {
  const paint = view % 2 ? { fill: "none", stroke: colour, "stroke-width": 1.8 } : { fill: colour };
  const sides = [12, 4, 3, 5, 4, 3][view % 6];
  const turn = view % 6 === 1 ? Math.PI / 4 : -Math.PI / 2;
  const reach = sides > 5 ? radius : radius * 1.25;
  const corners = Array.from({ length: sides }, (_, i) => {
    const angle = turn + (2 * Math.PI * i) / sides;
    return point([x + reach * Math.cos(angle), y + reach * Math.sin(angle)]);
  });
  return tag("polygon", { points: corners.join(" "), ...paint, ...more });
}

// Lay a key out in lines above the plot or, if it is long and there is room, in a column on its right.
function key(entries, width, margin) {
  const isColumn = entries.length > 8 && width > 480;
  const lengths = entries.map(([, name]) => 26 + 6.5 * name.length), widest = Math.max(...lengths);
  let [x, y] = [10, 10];
  const drawn = entries.map(([symbol, name], i) => {
    if (isColumn) [x, y] = [width - widest + 14, 10 + i * KEY_LINE];
    else if (x + lengths[i] > width + 10) [x, y] = [10, y + KEY_LINE];
    const entry = symbol([x, y]) + text(x + 12, y + 4, name, { "text-anchor": "start", "font-size": 13 });
    x += lengths[i];
    return entry;
  });
  return { legend: tag("g", { class: "key" }, drawn.join("")), ...margin, ...(isColumn ? { right: widest } : { top: y + 12 }) };
}

// A plotting area with named axes and a key. `at` turns shares of its sides, from 0 to 1, into pixels.
// Given the `sides` in the data's units, both axes get one scale, unless that would leave a thin strip.
function area(width, height, [xName, yName], entries, { sides, margin = MARGIN }) {
  const { legend, left, top, ...gaps } = key(entries, width, margin);
  let [across, down] = [width - left - gaps.right, height - top - gaps.bottom];
  if (sides) {
    const aspect = clamp(sides[0] / sides[1], 1 / 3, 3);
    [across, down] = [Math.min(across, down * aspect), Math.min(down, across / aspect)];
  }
  return {
    at: ([u, v]) => [left + clamp(u, 0, 1) * across, top + (1 - clamp(v, 0, 1)) * down],
    frame:
      tag("rect", { x: left, y: top, width: across, height: down, fill: "none", stroke: "#8888" }) +
      text(left + across / 2, top + down + 19, xName) +
      text(0, 0, yName, { transform: `translate(15 ${top + down / 2}) rotate(-90)` }) +
      legend,
  };
}

// A picture in a frame of its class's colour. Its pixels are in the figure's <defs>, which no redrawing touches.
function picture(row, [x, y], colour) {
  const corner = { x: (x - PICTURE_PIXELS / 2).toFixed(1), y: (y - PICTURE_PIXELS / 2).toFixed(1) };
  const border = { width: PICTURE_PIXELS, height: PICTURE_PIXELS, fill: "none", stroke: colour, "stroke-width": 2.5, rx: 3 };
  return tag("use", { href: `#picture-${row}`, ...corner }) + tag("rect", { class: "point", ...corner, ...border });
}

function drawSpace(view, width, height) {
  const { data, frame, hovered } = view;
  const queryMark = (place, more) => mark(0, place, 8, data.palette.query, { stroke: "white", "stroke-width": 2, ...more });
  const hitMark = (place, more) => mark(0, place, 5, "white", { stroke: data.palette.query, "stroke-width": 3, ...more });
  const hasPicture = (i) => Boolean(view.items.get(data.rows[i])?.picture);
  const legend = data.views.map((name, i) => [(place) => mark(i, place, 5, "currentColor"), name]);
  if (data.rows.every((_, i) => hasPicture(i))) legend.shift();
  if (data.query) legend.push([queryMark, "query"], [hitMark, "hits"]);
  const others = data.classes.length && data.colours.includes(data.palette.other) ? [["other", data.palette.other]] : [];
  for (const [name, colour] of [...data.classes, ...others]) {
    legend.push([(place) => mark(0, place, 6, colour), name.length > 18 ? `${name.slice(0, 17)}…` : name]);
  }
  const { at, frame: axes } = area(width, height, ["first main axis", "second main axis"], legend, data);
  const places = frame.points.map((points) => points.map(at));
  const drawItem = (side, i) =>
    side === 0 && hasPicture(i)
      ? picture(data.rows[i], places[side][i], data.colours[i])
      : mark(side, places[side][i], 4.5, data.colours[i], { class: "point", opacity: 0.85 });
  const link = (i) => places.slice(1).map((others) => `M${point(places[0][i])}L${point(others[i])}`).join("");
  const parts = [axes, tag("path", { d: data.rows.map((_, i) => link(i)).join(""), stroke: "#888", opacity: view.isPlayed ? 0.5 : 0.22 })];
  view.targets = [];
  places.forEach((points, side) =>
    points.forEach((place, i) => {
      parts.push(drawItem(side, i));
      view.targets.push({ place, side, i, row: data.rows[i] });
    }),
  );
  if (data.query && !view.isPlayed) {
    const query = at(data.query.place);
    const hits = data.query.hits.map((hit, rank) => ({ ...hit, rank: rank + 1, place: at(hit.place) }));
    parts.push(tag("path", { d: hits.map(({ place }) => `M${point(query)}L${point(place)}`).join(""), stroke: data.palette.query, "stroke-width": 1.5 }));
    parts.push(...hits.map(({ place }) => hitMark(place, { class: "hit" })), queryMark(query, { class: "asked" }));
    view.targets.push(...hits);
  }
  if (hovered?.i !== undefined) {
    parts.push(tag("path", { d: link(hovered.i), stroke: "currentColor", "stroke-width": 2 }));
    parts.push(...places.map((points, side) => mark(side, points[hovered.i], 8, "currentColor")), drawItem(0, hovered.i));
  }
  return parts.join("");
}

// Marching squares: the part of each cell of the grid in which the values are positive, and its edge.
function positiveSide(grid, at) {
  const last = grid.length - 1;
  let [side, edge] = ["", ""];
  for (let row = 0; row < last; row++) {
    for (let column = 0; column < last; column++) {
      const corners = [[column, row], [column + 1, row], [column + 1, row + 1], [column, row + 1]];
      const [outline, crossings] = [[], []];
      corners.forEach((from, i) => {
        const to = corners[(i + 1) % 4];
        const [a, b] = [grid[from[1]][from[0]], grid[to[1]][to[0]]];
        if (a > 0) outline.push(from);
        if (a > 0 !== b > 0) for (const list of [outline, crossings]) list.push(blend(from, to, a / (a - b)));
      });
      const path = (list) => "M" + list.map(([x, y]) => point(at([x / last, y / last]))).join("L");
      if (outline.length) side += path(outline) + "Z";
      for (let i = 0; i < crossings.length; i += 2) edge += path(crossings.slice(i, i + 2));
    }
  }
  return { side, edge };
}

function drawPlane(side, { data, frame, planes }, width, height) {
  const plane = planes[side], { minus, plus } = data.palette;
  const star = ([x, y]) => text(x, y + 5, "★", { fill: "white", stroke: "#222", "stroke-width": 0.8, "font-size": 15 });
  const swatch = (colour) => (place) => mark(0, place, 6, colour, { opacity: 0.6 });
  const legend = [[swatch(minus), "−1"], [swatch(plus), "+1"], ...(plane.anchors.length ? [[star, "anchor"]] : [])];
  const { at, frame: axes } = area(width, height, [plane.x, plane.y], legend, plane);
  const { side: positive, edge } = positiveSide(frame.grids[side], at);
  const whole = `M${[[0, 0], [1, 0], [1, 1], [0, 1]].map((corner) => point(at(corner))).join("L")}Z`;
  const radius = (i) => 3 * Math.min(2.5, frame.weights?.[side][i] ?? 1);
  return [
    tag("path", { d: whole + positive, "fill-rule": "evenodd", fill: minus, opacity: 0.4 }),
    tag("path", { d: positive, fill: plus, opacity: 0.45 }),
    ...plane.points.map((place, i) => mark(0, at(place), radius(i), plane.colours[i], { stroke: "#222", "stroke-width": 0.5 })),
    tag("path", { class: "boundary", d: edge, fill: "none", stroke: "currentColor", "stroke-width": 2.5, "stroke-linecap": "round" }),
    ...plane.anchors.map((place) => star(at(place))),
    axes,
  ].join("");
}

function drawObjective({ data, frame }, width, height) {
  const values = data.objective;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const isLog = low > 0 && high > 20 * low;
  const scaled = isLog ? Math.log : Number;
  const margin = { ...MARGIN, left: 72, right: 10 };
  const { at, frame: axes } = area(width, height, [data.stepName, isLog ? "objective (log)" : "objective"], [], { margin });
  const place = (step, value) =>
    at([0.04 + (0.92 * (step - 1)) / (values.length - 1 || 1), 0.05 + (0.9 * (scaled(value) - scaled(low))) / (scaled(high) - scaled(low) || 1)]);
  const line = (some, more) => tag("polyline", { points: some.map((value, i) => point(place(i + 1, value))).join(" "), fill: "none", ...more });
  const step = Math.round(frame.step), [x, y] = place(step, values[step - 1] ?? high);
  const number = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
  return [
    axes,
    line(values, { stroke: "#888", "stroke-dasharray": "3 3" }),
    line(values.slice(0, step), { stroke: data.palette.views[0], "stroke-width": 3 }),
    step ? tag("circle", { cx: x, cy: y, r: 6, fill: data.palette.query }) : "",
    ...[low, high].map((value) => text(margin.left - 4, place(1, value)[1] + 5, number.format(value), { "text-anchor": "end" })),
    ...[1, values.length].map((i) => text(place(i, low)[0], height - 5, i)),
  ].join("");
}

async function download(svg, name, kind) {
  const copy = svg.cloneNode(true);
  copy.setAttribute("style", "color: #222; background: white; font-family: sans-serif");
  let file = new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
  if (kind === "png") {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
    await image.decode();
    const canvas = new OffscreenCanvas(3 * image.width, 3 * image.height);
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    file = await canvas.convertToBlob();
  }
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.${kind}` }).click();
}

class RunView {
  constructor(root) {
    const panel = (name) => `<figure class="${name}"><figcaption><b></b><button>SVG</button><button>PNG</button></figcaption><div class="plot"><svg font-size="14" role="img"><defs></defs><g></g></svg></div></figure>`;
    root.className = "map";
    root.innerHTML = `<div class="panels">${["space", "plane0", "plane1", "objective"].map(panel).join("")}</div>
      <div class="player"><button></button><input type="range" step="1" min="1"><output></output></div>
      <div class="tip" hidden><img alt=""><span></span></div>`;
    this.find = (selector) => root.querySelector(selector);
    for (const button of root.querySelectorAll("figcaption button")) {
      const figure = button.closest("figure");
      button.onclick = () => download(figure.querySelector("svg"), figure.className, button.textContent.toLowerCase());
    }
    const plot = this.find(".space .plot");
    plot.onpointermove = (event) => this.hover(this.nearest(event));
    plot.onpointerleave = () => this.hover(null);
    plot.onclick = (event) => {
      const target = this.nearest(event);
      if (target?.side !== undefined) this.send("pick", { item: target.row, view: target.side });
    };
    this.find(".player button").onclick = () => this.toggle();
    this.slider = this.find(".player input");
    this.slider.oninput = () => this.recording && this.go(this.positionOf(this.slider.value), false);
    this.slider.onchange = () => this.send("step", Number(this.slider.value));
    new ResizeObserver(() => this.data && root.clientWidth !== this.width && this.draw()).observe(root);
    this.root = root;
  }

  update(data, items, send) {
    if (data.run !== this.data?.run) Object.assign(this, { recording: null, position: null, playing: false, hovered: null });
    // The answer to Pause leaves its frame. Any other change, such as a new query, shows the page's own model.
    else if (!data.recording && !this.playing && data.frame.step !== this.pausedAt) this.position = null;
    Object.assign(this, { data, send, recording: data.recording ?? this.recording, pausedAt: null });
    Object.assign(this.slider, { max: data.objective.length, value: data.frame.step });
    this.slider.ariaLabel = `Step through training: the model after this ${data.stepName}`;
    if (this.items !== items) {
      this.items = items;
      const square = { width: PICTURE_PIXELS, height: PICTURE_PIXELS, preserveAspectRatio: "xMidYMid slice" };
      const images = [...items.values()].map(({ row, picture }) => picture && tag("image", { id: `picture-${row}`, href: picture, ...square }));
      this.find(".space defs").innerHTML = images.join("");
    }
    this.go(this.position, this.playing);
  }

  // The last frame at or before a step, as a share of the recording.
  positionOf(step) {
    const { frames } = this.recording;
    return frames.findLastIndex((frame) => frame.step <= step) / (frames.length - 1 || 1);
  }

  // Pause moves the whole page to the step on show. The random start is no model, so it has no scores.
  toggle() {
    if (this.playing) {
      this.go(this.recording && this.position, false);
      this.pausedAt = this.slider.value = this.frame.step;
      if (this.frame.step) this.send("step", this.frame.step);
      return;
    }
    if (!this.recording) this.send("play", this.data.run);
    this.go(this.position < 1 ? this.position ?? 0 : 0, true);
  }

  // Move to a share of the recording, from 0 to 1. Null is the page's own model.
  go(position, playing) {
    Object.assign(this, { position, playing });
    cancelAnimationFrame(this.timer);
    this.draw();
    if (!playing || !this.recording) return;
    const { frames } = this.recording, started = performance.now();
    this.slider.value = this.frame.step;
    const isResting = frames[0].step === 0 && position * (frames.length - 1) < REST;
    const seconds = (isResting ? SECONDS_AT_THE_START / REST : SECONDS_A_FRAME) * frames.length;
    this.timer = requestAnimationFrame(() => {
      if (!this.playing || !this.root.isConnected) return;
      const next = position + (performance.now() - started) / 1000 / seconds;
      this.go(next < 1 ? next : null, next < 1);
      if (next >= 1 && this.data.frame.step < frames.at(-1).step) this.send("step", frames.at(-1).step);
    });
  }

  // A playing frame rests, and then slides to the next. A paused one is always a state that training reached.
  currentFrame() {
    const { frames } = this.recording, exact = this.position * (frames.length - 1);
    if (!this.playing) return frames[Math.round(exact)];
    const [from, to] = [frames[Math.floor(exact)], frames[Math.ceil(exact)]];
    const share = Math.max(0, ((exact % 1) - REST) / (1 - REST));
    const moving = ["points", "grids", "weights"].filter((name) => from[name]);
    return { ...(share < 0.5 ? from : to), ...Object.fromEntries(moving.map((name) => [name, blend(from[name], to[name], share)])) };
  }

  draw() {
    const { data } = this;
    this.width = this.root.clientWidth;
    this.isPlayed = this.position !== null && Boolean(this.recording);
    this.frame = this.isPlayed ? this.currentFrame() : data.frame;
    this.planes = this.isPlayed ? this.recording.planes : data.planes;
    const panels = { space: [`The shared space${this.planes.length ? "" : ": hover, or click to search"}`, drawSpace] };
    this.planes.forEach((plane, i) => (panels[`plane${i}`] = [`Bit ${this.frame.bit}, ${plane.title}`, drawPlane.bind(null, i)]));
    if (data.objective.length) panels.objective = ["Training", drawObjective];
    for (const figure of this.root.querySelectorAll("figure")) figure.hidden = !panels[figure.className];
    // All sizes are read before anything is written, so that the browser lays the page out once.
    const plots = Object.keys(panels).map((name) => this.find(`.${name} .plot`));
    const sizes = plots.map((plot) => [plot.clientWidth, plot.clientHeight]);
    Object.entries(panels).forEach(([name, [title, drawInside]], i) => {
      const [width, height] = sizes[i];
      this.find(`.${name} b`).textContent = title;
      const svg = plots[i].firstChild;
      for (const [attribute, value] of Object.entries({ width, height, "aria-label": title })) svg.setAttribute(attribute, value);
      if (width) svg.lastChild.innerHTML = drawInside(this, width, height);
    });
    const button = this.find(".player button");
    const label = this.playing ? (this.recording ? "❚❚ Pause" : "Training…") : "▶ Play";
    if (button.textContent !== label) button.textContent = label; // replacing it would swallow a click
    button.hidden = this.slider.hidden = !data.objective.length;
    this.find("output").textContent = this.frame.caption;
  }

  nearest(event) {
    const { left, top } = this.find(".space .plot").getBoundingClientRect();
    const away = ({ place: [x, y] }) => Math.hypot(event.clientX - left - x, event.clientY - top - y);
    const target = this.targets.reduce((best, other) => (away(other) < away(best) ? other : best));
    return away(target) < HOVER_PIXELS ? target : null;
  }

  hover(target) {
    if (target?.row === this.hovered?.row && target?.side === this.hovered?.side) return;
    this.hovered = target;
    this.draw();
    const tip = this.find(".tip");
    tip.hidden = !target;
    if (!target) return;
    const { picture, words } = target.rank ? target : this.items.get(target.row);
    Object.assign(tip.firstChild, { hidden: !picture, src: picture });
    tip.lastChild.textContent = target.rank ? `Hit ${target.rank}: ${words}` : words;
    const [x, y] = target.place;
    // It ends above the player, whose slider it would cover.
    const top = clamp(y - 60, 0, this.find(".space").offsetHeight - tip.offsetHeight);
    tip.style.cssText = `left: ${x > this.width - 190 ? Math.max(0, x - 184) : x + 14}px; top: ${top}px`;
  }
}

// Streamlit sends a page as a hundred messages, and React draws all of it again whenever they pause. React
// asks for its turn through a MessagePort. So that request is held until the run ends, and the page is drawn once.
function drawOncePerRun() {
  const { send } = WebSocket.prototype, { postMessage } = MessagePort.prototype;
  let held = null, timer, hasFinished;
  function release() {
    const requests = held ?? [];
    held = null;
    clearTimeout(timer);
    for (const request of requests) request();
  }
  function watch({ data }) {
    const bytes = new Uint8Array(data);
    let at = 0; // Each field begins with its number times 8. The hash and the metadata come before the kind.
    while (bytes[at] >> 3 <= FIELDS.metadata && at < bytes.length) at += 2 + bytes[at + 1];
    if (hasFinished && bytes[at] >> 3 === FIELDS.sessionStatus) release();
    hasFinished = bytes[at] >> 3 === FIELDS.scriptFinished;
  }
  WebSocket.prototype.send = function (message) {
    if (!held && document.querySelector(".map")) {
      held = [];
      timer = setTimeout(release, LONGEST_HOLD_MS);
      this.addEventListener("message", watch);
    }
    send.call(this, message);
  };
  MessagePort.prototype.postMessage = function (...given) {
    if (held) held.push(() => postMessage.apply(this, given));
    else postMessage.apply(this, given);
  };
}

export default function ({ data, parentElement, setTriggerValue }) {
  if (!window.runMap) drawOncePerRun();
  const shared = (window.runMap ??= { items: new Map() });
  // The pictures come through a second instance, whose data does not change when a parameter does.
  if (data.items) shared.items = new Map(data.items.map((item) => [item.row, item]));
  else {
    parentElement.view ??= new RunView(parentElement.appendChild(document.createElement("div")));
    shared.draw = () => parentElement.view.update(data, shared.items, setTriggerValue);
  }
  // Both instances may have new data, and one drawing serves them.
  cancelAnimationFrame(shared.timer);
  shared.timer = requestAnimationFrame(() => shared.draw?.());
}

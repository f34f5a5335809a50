// Plays the clips that viewer.py packs. Text only ever enters the page as text nodes.
const SIDE = 480;
const [player, playButton, scrubber, speed] = ["player", "play", "scrubber", "speed"].map((id) =>
  document.getElementById(id),
);
const reels = [...player.querySelectorAll(".reels button")];

let clips = [];
let stops = [0]; // the times, in steps, at which some clip has a frame
let time = 0;
let playing = false;
let lastTick = 0;
let request = 0;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function drawMark(mark, height) {
  if (mark[0] === "image") {
    const [, href, width] = mark;
    return svg("image", { href, x: (SIDE - width) / 2, width, height });
  }
  const [kind, colour, opacity, points, width, size, text, anchor] = mark;
  const [x, y] = points;
  const solid = { opacity, style: `fill: var(--${colour})` };
  const outline = {
    opacity,
    style: `fill: none; stroke: var(--${colour}); stroke-width: ${width}; stroke-linecap: round; stroke-linejoin: round`,
  };
  if (kind === "line") return svg("polyline", { points, ...outline });
  if (kind === "polygon") return svg("polygon", { points, ...solid });
  if (kind === "circle") return svg("circle", { cx: x, cy: y, r: size, ...(width ? outline : solid) });
  return svg("text", { x, y, "font-size": size, "text-anchor": anchor, "dominant-baseline": "central", ...solid }, text);
}

function readout(frame) {
  const pair = ([name, value]) => html("tr", {}, html("th", {}, name), html("td", {}, value));
  const group = ([title, rows]) => html("div", {}, html("h4", {}, title), html("table", {}, ...rows.map(pair)));
  const cells = (tag, texts) => texts.map((text) => html(tag, {}, text));
  const choice = (row) =>
    html("tr", { class: row.taken ? "taken" : "", style: `--share: ${100 * row.share}%` }, ...cells("td", row.cells));
  const parts = [html("p", { class: "status" }, frame.status), html("div", { class: "groups" }, ...frame.groups.map(group))];
  if (frame.rows) {
    parts.push(html("table", { class: "choices" }, html("tr", {}, ...cells("th", frame.heads)), ...frame.rows.map(choice)));
  }
  return parts;
}

function show(when) {
  time = Math.max(0, Math.min(stops.at(-1), when));
  scrubber.value = Math.floor(time);
  for (const clip of clips) {
    const frame = clip.frames.findLast((one) => one.at <= time);
    if (frame === clip.shown) continue;
    clip.shown = frame;
    clip.picture.setAttribute("viewBox", `0 0 ${SIDE} ${frame.height}`);
    // A mark keeps its node, so that an image is decoded only once.
    const nodes = frame.marks.map((index) => (clip.nodes[index] ??= drawMark(clip.marks[index], frame.height)));
    clip.picture.replaceChildren(...nodes);
    clip.numbers.replaceChildren(...readout(frame));
    clip.numbers.style.minHeight = `${clip.numbers.getBoundingClientRect().height}px`; // or what lies below would jump
  }
}

function tick(now) {
  const seconds = Math.max(0, Math.min(0.25, (now - lastTick) / 1000)); // a hidden tab gets no ticks
  lastTick = now;
  show(time + (seconds * speed.value) / clips[0].shown.seconds);
  if (time < stops.at(-1)) request = requestAnimationFrame(tick);
  else setPlaying(false);
}

function setPlaying(wanted) {
  cancelAnimationFrame(request);
  playing = wanted && clips.length > 0;
  playButton.textContent = playing ? "Pause" : "Play";
  if (!playing) return;
  if (time >= stops.at(-1)) show(0);
  lastTick = performance.now();
  request = requestAnimationFrame(tick);
}

function step(count) {
  setPlaying(false);
  const index = stops.findLastIndex((stop) => stop <= time) + count;
  show(stops[Math.max(0, Math.min(stops.length - 1, index))]);
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const clip = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const picture = svg("svg", { role: "img", "aria-label": clip.label });
  const numbers = html("div", { class: "readout", "data-label": clip.label });
  const heading = html("header", {}, html("h3", {}, clip.label), html("p", { class: "quiet" }, clip.caption));
  return { ...clip, picture, numbers, nodes: [], element: html("div", { class: "clip" }, heading, picture, numbers) };
}

async function load(reel) {
  clips = await Promise.all(reel.dataset.clips.split(" ").map(unpack));
  stops = [...new Set(clips.flatMap((clip) => clip.frames.map((frame) => frame.at)))].sort((a, b) => a - b);
  scrubber.max = stops.at(-1);
  player.querySelector(".clips").replaceChildren(...clips.map((clip) => clip.element));
  for (const button of reels) button.setAttribute("aria-pressed", button === reel);
  show(0);
}

playButton.onclick = () => setPlaying(!playing);
document.getElementById("back").onclick = () => step(-1);
document.getElementById("forward").onclick = () => step(1);
scrubber.oninput = () => {
  setPlaying(false);
  show(Number(scrubber.value));
};
for (const reel of reels) reel.onclick = () => load(reel).then(() => setPlaying(true));

document.onkeydown = (event) => {
  const { top, bottom } = player.getBoundingClientRect();
  const ours = top < innerHeight && bottom > 0; // elsewhere in a report, these keys scroll
  const native = event.target === speed || (event.key === " " && event.target.tagName === "BUTTON");
  const stride = event.shiftKey ? 10 : 1;
  const act = {
    " ": () => setPlaying(!playing),
    ArrowLeft: () => step(-stride),
    ArrowRight: () => step(stride),
    Home: () => step(-Infinity),
    End: () => step(Infinity),
  }[event.key];
  if (!act || !ours || native || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  act();
};
// After a click, Space should play rather than press that button again.
player.onclick = (event) => event.detail && event.target.tagName === "BUTTON" && event.target.blur();

await load(reels.at(-1));

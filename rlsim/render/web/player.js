// Plays the clips that viewer.py packs.
const SIDE = 480;
const ENDING_SECONDS = 0.6; // for which the end of an episode is held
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

// For each column of the policy's table, the most letters that it ever has, so that it keeps its width.
function columnWidths(frames) {
  const rows = frames.flatMap((frame) => frame.rows ?? []);
  return (rows[0]?.cells ?? []).map((_, column) => Math.max(...rows.map((row) => row.cells[column]?.length ?? 0)));
}

function readout(frame, widths) {
  const pair = ([name, value]) => html("tr", {}, html("th", { title: name }, name), html("td", { title: value }, value));
  const group = ([title, rows]) => html("div", {}, html("h4", {}, title), html("table", {}, ...rows.map(pair)));
  const cells = (tag, texts) => texts.map((text, column) => html(tag, { title: text, style: `--letters: ${widths[column]}` }, text));
  const choice = (row) =>
    html("tr", { class: row.taken ? "taken" : "", style: `--share: ${100 * row.share}%` }, ...cells("td", row.cells));
  const parts = [
    html("p", { class: "status" }, frame.status),
    html("div", { class: "groups" }, ...frame.groups.map(group)),
    html("p", { class: "note", title: frame.note }, frame.note),
  ];
  if (frame.rows) {
    parts.push(html("table", { class: "choices" }, html("tr", {}, ...cells("th", frame.heads)), ...frame.rows.map(choice)));
  }
  return parts;
}

function show(when) {
  time = Math.max(0, Math.min(stops.at(-1), when));
  scrubber.value = stops.findLast((stop) => stop <= time);
  for (const clip of clips) {
    const frame = clip.frames.findLast((one) => one.at <= time);
    if (frame === clip.shown) continue;
    clip.shown = frame;
    clip.picture.setAttribute("viewBox", `0 0 ${SIDE} ${frame.height}`);
    // A mark keeps its node, so that an image is decoded only once.
    const nodes = frame.marks.map((index) => (clip.nodes[index] ??= drawMark(clip.marks[index], frame.height)));
    clip.picture.replaceChildren(...nodes);
    clip.numbers.replaceChildren(...readout(frame, clip.widths));
  }
}

function tick(now) {
  const seconds = Math.max(0, Math.min(0.25, (now - lastTick) / 1000)); // a hidden tab gets no ticks
  lastTick = now;
  // An episode's end lies halfway between two steps. It is never skipped, and is held for a moment.
  const ending = stops.find((stop) => stop % 1 && stop + 0.5 > time) ?? Infinity;
  const held = time >= ending;
  const pace = held ? 0.5 / ENDING_SECONDS : 1 / clips[0].shown.seconds;
  show(Math.min(time + seconds * speed.value * pace, held ? ending + 0.5 : ending));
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
  const forks = clip.forks.map((fork) => html("p", { class: `mark ${fork.kind}` }, fork.text));
  const heading = html("header", {}, html("h3", {}, clip.label), html("p", { class: "quiet" }, clip.caption), ...forks);
  const element = html("div", { class: "clip" }, heading, picture, numbers);
  return { ...clip, picture, numbers, element, nodes: [], widths: columnWidths(clip.frames) };
}

function pin({ kind, at, text }) {
  const node = html("button", { type: "button", class: kind, title: text, "aria-label": text, style: `left: ${(100 * at) / stops.at(-1)}%` });
  node.onclick = () => {
    setPlaying(false);
    show(at);
  };
  return node;
}

async function load(reel) {
  clips = await Promise.all(reel.dataset.clips.split(" ").map(unpack));
  stops = [...new Set(clips.flatMap((clip) => clip.frames.map((frame) => frame.at)))].sort((a, b) => a - b);
  scrubber.max = stops.at(-1);
  player.querySelector(".clips").replaceChildren(...clips.map((clip) => clip.element));
  player.querySelector(".pins").replaceChildren(...clips.flatMap((clip) => clip.forks.filter((fork) => fork.at !== null)).map(pin));
  for (const button of reels) {
    button.setAttribute("aria-pressed", button === reel);
    button.hidden = button.dataset.owner !== reel.dataset.owner;
  }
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

const lastReelOf = (owner) => reels.findLast((reel) => reel.dataset.owner === owner) ?? reels.at(-1);
for (const button of document.querySelectorAll("[data-watch]")) {
  button.onclick = async () => {
    await load(lastReelOf(button.dataset.watch));
    player.scrollIntoView();
    player.focus();
    setPlaying(true);
  };
}
// In a report, these keys scroll unless the player has been selected.
("fillsPage" in player.dataset ? document : player).onkeydown = (event) => {
  const native = event.target === speed || (event.key === " " && event.target.tagName === "BUTTON");
  const stride = event.shiftKey ? 10 : 1;
  const act = {
    " ": () => setPlaying(!playing),
    ArrowLeft: () => step(-stride),
    ArrowRight: () => step(stride),
    Home: () => step(-Infinity),
    End: () => step(Infinity),
  }[event.key];
  if (!act || native || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  act();
};
// After a click, Space should play rather than press that button again.
player.onclick = (event) => event.detail && event.target.tagName === "BUTTON" && player.focus({ preventScroll: true });

await load(lastReelOf(""));
document.dispatchEvent(new Event("grown"));

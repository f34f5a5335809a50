// Shows the progress that live.py keeps writing, and reloads the page when the rest of the report has changed.
const ASK_EVERY = 300; // milliseconds
const [HEIGHT, LEFT, FOOT] = [260, 56, 40];
const progress = document.getElementById("progress");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
let version;

function ticks(low, high) {
  const rough = (high - low) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, index) => (first + index) * gap || 0);
}

function chart(rows) {
  const width = Math.min(progress.clientWidth, 800);
  const points = rows.flatMap((row) => row.points);
  const last = Math.max(...points.map(([step]) => step));
  const values = points.map(([, value]) => value);
  const margin = 0.05 * (Math.max(...values) - Math.min(...values)) || 1;
  const [low, high] = [Math.min(...values) - margin, Math.max(...values) + margin];
  const x = (step) => LEFT + ((width - LEFT - 16) * step) / last;
  const y = (value) => HEIGHT - FOOT - ((HEIGHT - FOOT - 24) * (value - low)) / (high - low);
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  const line = (row) =>
    svg("polyline", {
      points: row.points.map(([step, value]) => [x(step), y(value)]).join(" "),
      style: `stroke: var(--${row.colour}); stroke-dasharray: ${row.dashed ? "6 3" : "none"}`,
    });
  return svg(
    "svg",
    { width, height: HEIGHT, role: "img", "aria-label": `${rows[0].measure} over steps` },
    ...ticks(low, high).map((value) => svg("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) })),
    ...ticks(low, high).map((value) => text(LEFT - 6, y(value) + 4, "end", brief(value))),
    ...ticks(0, last).map((step) => text(x(step), HEIGHT - FOOT + 16, "middle", brief(step))),
    text(0, 12, "start", rows[0].measure),
    text((width + LEFT) / 2, HEIGHT - 4, "middle", "steps of a run"),
    ...rows.map(line),
  );
}

function tableRow(row) {
  const swatch = html("span", { class: row.dashed ? "swatch dashed" : "swatch", style: `color: var(--${row.colour})` });
  const share = [html("progress", { value: row.spent }), ` ${Math.floor(100 * row.spent)}%`];
  const cells = [[], [swatch, row.label], [row.state], share, [row.steps.toLocaleString("en")], [row.latest === null ? "" : brief(row.latest)]];
  return html("tr", {}, ...cells.map((children) => html("td", {}, ...children)));
}

// The place is the section at the top of the window, since the new report may have more above it.
function reload() {
  const sections = [...document.querySelectorAll("h2, summary")];
  const near = sections.findLast((node) => node.getBoundingClientRect().top < innerHeight / 2);
  const open = [...document.querySelectorAll("details[open] summary")].map((node) => node.textContent);
  window.name = JSON.stringify({ open, near: near?.textContent, top: near ? near.getBoundingClientRect().top : -scrollY });
  history.scrollRestoration = "manual";
  location.reload();
}

function showProgress(state) {
  if (state.version !== version) return reload();
  const measures = Map.groupBy(state.rows.filter((row) => row.points.length), (row) => row.measure);
  const heads = ["", state.rows.length ? "" : "Waiting for a recording.", "state", "budget", "steps", "latest"];
  const place = progress.getBoundingClientRect().bottom;
  progress.querySelector(".curves").replaceChildren(...[...measures.values()].map(chart));
  progress.querySelector("table").replaceChildren(html("tr", {}, ...heads.map((head) => html("th", {}, head))), ...state.rows.map(tableRow));
  if (place < 0) scrollBy(0, progress.getBoundingClientRect().bottom - place);
}

function follow(address, state) {
  version = state.version;
  showProgress(state);
  let wasThere = false;
  const ask = () => {
    const script = html("script", { src: `${address}?${Date.now()}` });
    script.onload = () => {
      wasThere = true;
      script.remove();
      setTimeout(ask, ASK_EVERY);
    };
    script.onerror = () => wasThere && reload(); // the watch has ended, and has left an ordinary report
    document.head.append(script);
  };
  ask();
}


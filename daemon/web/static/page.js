// The three views, and the loop that keeps the visible one up to date.

import { Pager, address, ask, byId, length, make, moment, screen, text } from "./parts.js";
import { drawLanes } from "./timeline.js";

const REFRESH_MS = 2000;
let filter = {};
let chosen = null; // the airing that was clicked; without one, the proof follows the newest
let shown = null;

const started = (a, options) => (a.start ? moment(a.start, options) : `at ${length(a.start_s)}`);
const aired = (a) => (a.reference_end_s - a.reference_start_s) / a.speed;

function verdict(airing) {
  if (airing.outdated) return text("span.pill.partial", `outdated version ${airing.version}`);
  const kinds = airing.differences.map((difference) => difference.kind);
  if (kinds.includes("lettering") || kinds.includes("sound")) return text("span.pill.partial", "wrong version");
  if (kinds.includes("silent")) return text("span.pill.partial", "silent");
  if (airing.complete && airing.alternatives.length) return text("span.pill.partial", "complete, in doubt");
  if (airing.complete) return text("span.pill.complete", kinds.length ? "complete, covered" : "complete");
  const cause = airing.interrupted ? "interrupted" : "partial";
  return text("span.pill.partial", `${cause} ${Math.floor(100 * airing.coverage)}%`);
}

function drawAirings({ items }) {
  showProof(chosen ?? items[0].id);
  const rows = items.map((airing) => {
    const row = make(
      "button.airing",
      { onclick: () => choose(airing.id), value: airing.id },
      screen(address("airing/picture", { id: airing.id })),
      text("div", text("strong", airing.title), text("p.faint", airing.feed)),
      text("div.when", started(airing), text("p.faint", length(aired(airing)))),
      verdict(airing),
    );
    row.classList.toggle("chosen", airing.id === shown);
    return row;
  });
  return text("div", ...rows);
}

function choose(id) {
  chosen = id;
  showProof(id).then(() => byId("proof").scrollIntoView({ block: "nearest" }));
}

async function showProof(id, tries = 2) {
  shown = id;
  for (const row of document.querySelectorAll(".airing")) {
    row.classList.toggle("chosen", row.value === id);
  }
  const found = await ask("airing", { id }).catch((error) => error);
  if (shown !== id) return;
  byId("proof").replaceChildren(...(found.airing ? drawProof(found) : [text("p.empty", found.message)]));
  // The pictures and the clip are written a little after the airing itself.
  if (tries && !found.clip) setTimeout(() => shown === id && showProof(id, tries - 1), 2500);
}

const differs = (d) => `${d.kind} from ${length(d.reference_start_s)} to ${length(d.reference_end_s)}`;

/** The reference's picture beside the feed's, each with a frame around the place that differs. */
function drawDiffering({ difference, aired, reference }) {
  const framed = (data) => {
    const [picture, frame] = [screen(`data:image/webp;base64,${data}`), text("div.region")];
    const [left, top, width, height] = (difference.region ?? []).map((share) => `${100 * share}%`);
    Object.assign(frame.style, { left, top, width, height });
    if (difference.region) picture.append(frame);
    return picture;
  };
  const captions = [`Aired: ${differs(difference)}`, "Reference"].map((words) => text("span", words));
  return text("div.pairs.differing", ...captions, framed(aired), framed(reference));
}

function drawProof({ airing, proof, differing, clip }) {
  const webp = (data) => (data ? screen(`data:image/webp;base64,${data}`) : text("div.screen", "none stored"));
  const pairs = text(
    "div.pairs",
    text("span"),
    ...proof.map((pair, n) =>
      text("span", `${["First", "Middle", "Last"][n]}, at ${length(pair.reference_s, 2)}`),
    ),
    text("span", "Aired"),
    ...proof.map((pair) => webp(pair.aired)),
    make("span", { title: "Its nearest stored picture of the same shot" }, "Reference"),
    ...proof.map((pair) => webp(pair.reference)),
  );
  const facts = {
    Feed: airing.feed,
    Start: started(airing, { fractionalSecondDigits: 2 }),
    Length: length(aired(airing), 2),
    Score: airing.score.toFixed(2),
    Reference: `${airing.reference}, version ${airing.version}`,
    Tags: airing.tags.join(", "),
    Differences: airing.differences.map(differs).join(", "),
    Checked: airing.checked.join(", "),
    Loudness: airing.loudness_lufs === null ? "" : `${airing.loudness_lufs} LUFS`,
    Review: airing.review && `${airing.review.decision} by ${airing.review.by}. ${airing.review.note}`,
    "May also be": airing.alternatives.join(", "),
  };
  const href = address("airing/clip", { id: airing.id });
  const download = make("a", { href, download: `${airing.id}.ts` }, "Download the clip");
  const listed = Object.entries(facts).filter(([, value]) => value);
  return [
    text("div.bar", text("h2", `Proof: ${airing.title}`), clip && download, verdict(airing)),
    ...differing.map(drawDiffering),
    proof.length ? pairs : text("p.empty", "This daemon holds no pictures of this airing."),
    text("dl", ...listed.map(([name, value]) => text("div", text("dt", name), text("dd", value)))),
  ];
}

function narrow(to) {
  [filter, chosen] = [to, null];
  const name = to.feed ?? to.reference;
  Object.assign(byId("filter"), { hidden: !name, textContent: `${name} ×` });
  location.hash = "live";
  airings.restart();
}

function drawReferences({ items }) {
  const card = (reference) =>
    make(
      "button.card",
      { title: "Its airings", onclick: () => narrow({ reference: reference.id }) },
      screen(address("reference/picture", { id: reference.id })),
      text("strong", reference.title),
      text("p.faint", [length(reference.duration_s), ...reference.tags].join(" · ")),
    );
  return text("div.cards", ...items.map(card));
}

function drawRepeats({ items }) {
  const card = (item) =>
    text(
      "div.card",
      screen(address("repeat/picture", { id: item.picture })),
      text("strong", `${item.count} times, ${length(item.duration_s)}`),
      text("p.faint", [item.last && moment(item.last), ...item.feeds].filter(Boolean).join(" · ")),
      text("code", item.id),
    );
  return text("div.cards", ...items.map(card));
}

const lanes = new Pager(
  "lanes",
  "timeline",
  () => ({ since: `${byId("span").value}s`, search: byId("feed-search").value, limit: 8 }),
  (page) => drawLanes(page, { showProof: choose, showFeed: (feed) => narrow({ feed }) }),
  "No feeds.",
);
const airings = new Pager("airings", "airings", () => ({ ...filter, limit: 12 }), drawAirings, "Nothing has aired yet.");
const references = new Pager(
  "references",
  "references",
  () => ({ search: byId("reference-search").value, limit: 48 }),
  drawReferences,
  "No references. Add some with rerunwatch add.",
);
const repeats = new Pager("items", "repeats", () => ({ limit: 48 }), drawRepeats, "Nothing repeats that has no name.");
const views = { live: [lanes, airings], library: [references], repeats: [repeats] };

async function refresh() {
  const view = Object.keys(views).find((name) => location.hash === `#${name}`) ?? "live";
  for (const name in views) {
    byId(name).hidden = name !== view;
    document.querySelector(`[href="#${name}"]`).ariaCurrent = name === view ? "page" : null;
  }
  const report = (kind, ...said) => byId("health").replaceChildren(text(`span.pill.${kind}`, ...said));
  try {
    const [status] = await Promise.all([ask("status"), ...views[view].map((list) => list.refresh())]);
    const problems = status.problems.join("; ");
    report(problems ? "down" : "up", `${status.daemon}: ${problems || "ready"}`);
  } catch (error) {
    report("down", `Out of date: ${error instanceof TypeError ? "the daemon is away" : error.message}`);
  }
}

async function loop() {
  const began = performance.now();
  if (!document.hidden) await refresh();
  // A page that is slow to answer is asked less often, which leaves the daemon to its feeds.
  setTimeout(loop, Math.min(30000, Math.max(REFRESH_MS, 10 * (performance.now() - began))));
}

byId("span").onchange = byId("feed-search").oninput = () => lanes.restart();
byId("reference-search").oninput = () => references.restart();
byId("filter").onclick = () => narrow({});
window.onhashchange = () => {
  refresh();
  scrollTo(0, 0);
};
loop();

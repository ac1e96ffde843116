// The feeds, each with its state, its latest picture and a lane of what it showed.

import { address, make, moment, screen, text } from "./parts.js";

const TICKS = 4;
const words = (cause) => cause.replaceAll("_", " ");
let screens = new Map(); // kept between drawings, so that a new picture replaces the old without a flash

export function drawLanes(page, { showProof, showFeed }) {
  const [since, until] = [Date.parse(page.since), Date.parse(page.until)];
  const share = (iso) => Math.max(0, Math.min(1, (Date.parse(iso) - since) / (until - since)));

  function mark(kind, { start, end }, label, onclick) {
    const title = `${label}\n${moment(start)} to ${end ? moment(end) : "now"}`;
    const width = (end ? share(end) : 1) - share(start);
    const tag = onclick ? "button" : "div";
    const element = make(`${tag}.mark.${kind}`, { title, onclick }, width > 0.04 && label);
    Object.assign(element.style, { left: `${100 * share(start)}%`, width: `${100 * width}%` });
    return element;
  }

  function lane(feed) {
    const before = (end) => ({ start: page.since, end });
    const cut = feed.complete_since;
    return text(
      "div.lane",
      ...feed.not_watched.map((span) => mark("blind", span, "not watched")),
      share(cut) > 0 && mark("blind", before(cut), "too many to draw"),
      ...feed.blind_spells.map((spell) => mark("blind", spell, words(spell.cause))),
      ...feed.reruns.map((rerun) => mark("rerun", rerun, `rerun of ${rerun.source_feed}`)),
      ...feed.airings.map((a) =>
        mark(a.complete && !a.outdated ? "complete" : "partial", a, a.title, () => showProof(a.id)),
      ),
      ...feed.on_air.filter((a) => a.start).map((a) => mark("live", a, a.title)),
    );
  }

  screens = new Map(page.items.map((feed) => [feed.feed, picture(feed, until)]));
  const rows = page.items.map((feed) =>
    text("div.feed", screens.get(feed.feed), summary(feed, showFeed), lane(feed)),
  );
  const ticks = Array.from({ length: TICKS + 1 }, (_, n) => since + (n * (until - since)) / TICKS);
  const axis = text("div.axis", ...ticks.map((tick) => text("span", moment(tick))));
  return text("div", ...rows, text("div.feed", axis));
}

function picture(feed, stamp) {
  const frame = screens.get(feed.feed) ?? screen();
  frame.classList.toggle("stale", feed.state === "down");
  if (feed.picture) {
    const src = `${address("feed/picture", { id: feed.feed })}#${stamp}`;
    make("img", { src, alt: "", onload: (event) => frame.replaceChildren(event.target) });
  }
  return frame;
}

function summary(feed, showFeed) {
  const onAir = feed.on_air.map((airing) => airing.title).join(", ");
  const trouble = feed.state === "down" && (feed.detail || words(feed.cause ?? "no pictures"));
  const note = onAir ? `On air: ${onAir}` : trouble || `on ${feed.daemon}`;
  return text(
    "div.summary",
    make("button.name", { title: "Its airings", onclick: () => showFeed(feed.feed) }, feed.feed),
    text(`span.pill.${feed.state}`, feed.state),
    make(onAir ? "p.on-air" : "p.faint", { title: note }, note),
  );
}

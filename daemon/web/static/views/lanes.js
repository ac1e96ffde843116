// The timeline: for each feed, its state and a lane of what it showed.

import { here } from "../shared/address.js";
import { h } from "../shared/dom.js";
import { moment, percent, wall, watchedShare, words, zoneOf } from "../shared/format.js";
import { airingLink } from "../shared/parts.js";
import { redraw } from "../shared/state.js";
import { toneOf } from "../shared/verdicts.js";
import { feedNote, feedPill, feedScreen } from "./feed.js";
import { shift } from "./period.js";

const STEPS_S = [2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, ...[1, 2, 7, 14, 30, 90, 365, 730].map((days) => days * 86400)];
const DRAG_PX = 6; // less is a click
const LABEL_PX = 70; // of the window's width, which a mark needs for its label
const NARROW = 0.012; // of a lane: a smaller mark has no room for a gap before it
let dragged = 0; // as a share of the period

function drag(down, page) {
  if (down.button) return;
  const [width, done] = [down.currentTarget.clientWidth, new AbortController()];
  const listen = (type, listener) => addEventListener(type, listener, { signal: done.signal, capture: true });
  function finish(event) {
    const by = dragged;
    dragged = 0;
    if (by) listen("click", (click) => click.preventDefault());
    setTimeout(() => done.abort());
    if (by && event.type === "pointerup") shift(page, -by);
    else redraw();
  }
  listen("pointermove", ({ clientX, buttons }) => {
    if (buttons && (dragged || Math.abs(clientX - down.clientX) > DRAG_PX)) {
      dragged = (clientX - down.clientX) / width;
      redraw();
    }
  });
  listen("pointerup", finish);
  listen("pointercancel", finish);
}

function zoomIn(event, page) {
  const { left, width } = event.currentTarget.getBoundingClientRect();
  shift(page, 0, 0.25, (event.clientX - left) / width);
}

function lane(feed, page, share) {
  function mark(kind, { id, start, end }, label, href) {
    const title = `${label}, ${moment(start)} to ${end ? moment(end) : "now"}`;
    const [left, width] = [share(start), share(end ?? page.now) - share(start)];
    if (end && Date.parse(end) <= Date.parse(feed.complete_since)) return null; // where the bars are
    const style = { left: percent(left), width: percent(width) };
    const props = { key: id ? `${kind.startsWith("blind")} ${id}` : null, class: `${kind}${width < NARROW ? " narrow" : ""}`, style, title, href, "aria-label": href && title, draggable: "false" };
    return h(href ? "a.mark" : "div.mark", props, width * innerWidth > LABEL_PX && label);
  }
  const most = Math.max(1, ...feed.density);
  const crowded = h(
    "div.density",
    { style: { width: percent(share(feed.complete_since)) }, title: "Too much to draw: zoom in" },
    h("span", "Airings, counted. Zoom in to see them and the blind spells."),
    feed.density.map((count) => h("i", { style: { height: percent(count / most) } })),
  );
  const tone = (airing) => `${airing.outdated ? "warn" : toneOf(airing.verdict)}${airing.wanted ? "" : " unwanted"}`;
  return h(
    "div.lane",
    { onpointerdown: (event) => drag(event, page), ondblclick: (event) => zoomIn(event, page) },
    h(
      "div.marks",
      { style: { translate: percent(dragged) } },
      feed.density.length > 0 && crowded,
      feed.not_watched.map((span) => mark("blind", span, "not watched")),
      feed.blind_spells.map((spell) => mark("blind spell", spell, words(spell.cause))),
      feed.reruns.map((rerun) => mark("rerun", rerun, `rerun of ${rerun.source_feed}`)),
      feed.airings.toReversed().map((airing) => mark(tone(airing), airing, airing.title, airingLink(airing.id))),
      feed.on_air.filter((airing) => airing.start && share(airing.start) < 1).map((airing) => mark("on-air", airing, airing.title)),
    ),
  );
}

function axis(since, until, share) {
  const most = innerWidth < 700 ? 4 : 8;
  const step = 1000 * (STEPS_S.find((step) => (until - since) / step / 1000 <= most) ?? STEPS_S.at(-1));
  const offset = Date.parse(`${wall(since).replace(" ", "T")}Z`) - Math.floor(since / 1000) * 1000;
  const ticks = [];
  for (let tick = Math.ceil((since + offset) / step) * step - offset; tick < until; tick += step) ticks.push(tick);
  const label = (text) => (step >= 86400e3 ? text.slice(0, 10) : text.slice(11, step < 60e3 ? 19 : 16));
  const inside = ticks.filter((tick) => Math.abs(share(tick) - 0.5) < 0.46);
  return h("div.axis", inside.map((tick) => h("span", { style: { left: percent(share(tick)) } }, label(wall(tick)))));
}

export function lanes(page) {
  const [since, until] = [Date.parse(page.since), Date.parse(page.until)];
  const share = (time) => Math.max(0, Math.min(1, (new Date(time) - since) / (until - since)));
  const row = (feed) =>
    h(
      "div.feed",
      { key: feed.feed },
      feedScreen(feed),
      h(
        "div.about",
        h("a.name", { href: here({ feed: feed.feed, lanes: null }) }, feed.feed),
        feedPill(feed),
        feedNote(feed) || (feed.watched !== null && h("p.faint", `${watchedShare(feed.watched)} watched`)),
      ),
      lane(feed, page, share),
    );
  const legend = { good: "Complete", warn: "Partial", bad: "Wrong or silent", rerun: "Rerun", blind: "Not watched" };
  return [
    h("div.lanes", page.items.map(row), h("div.feed", { key: "" }, axis(since, until, share))),
    h(
      "div.bar.under",
      h("p.faint.period", `${wall(since)} to ${wall(until)} ${zoneOf(until)}`),
      h("p.legend", Object.entries(legend).map(([kind, name]) => h("span", { class: kind }, name))),
    ),
  ];
}

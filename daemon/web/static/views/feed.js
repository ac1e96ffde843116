// How one feed is, for the timeline and the wall.

import { url } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { words } from "../shared/format.js";
import { screen } from "../shared/parts.js";
import { state } from "../shared/state.js";
import { pill } from "../shared/verdicts.js";

const TONES = { up: "good", down: "bad" };

export const feedTone = (feed) => (feed.live ? (TONES[feed.state] ?? "warn") : "plain");
export const feedPill = (feed) => pill(feed.live ? feed.state : feed.first_watched ? "taken away" : "recording", feedTone(feed));

export function feedScreen(feed, everyMs = 1000) {
  const v = feed.state === "down" ? feed.since : Math.floor(Date.parse(state.status.now) / everyMs);
  return h("div.picture", { class: feed.state === "down" && "old" }, screen(feed.picture && url("feed/picture", { id: feed.feed, v })));
}

export function feedNote(feed) {
  if (feed.on_air.length) return h("p.playing", `On air: ${feed.on_air.map((airing) => airing.title).join(", ")}`);
  const cause = [words(feed.cause ?? "no pictures yet"), feed.detail].filter(Boolean).join(": ");
  return feed.live && feed.state === "down" && h("p.faint.cause", cause);
}

// Every feed at a glance, with those in trouble first.

import { link } from "../shared/address.js";
import { ask, post } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { moment } from "../shared/format.js";
import { button, empty, pager, searchBox } from "../shared/parts.js";
import { attempt, state } from "../shared/state.js";
import { feedNote, feedPill, feedScreen, feedTone } from "./feed.js";

const PICTURE_MS = 100; // between two pictures, so that a large wall costs the daemon no more

function tile(feed, everyMs) {
  const remove = () => attempt(() => post("feed/remove", { id: feed.feed }).then(() => `Removed ${feed.feed}. Its log stays.`));
  return h(
    "li.tile",
    { key: feed.feed, class: feedTone(feed) },
    feedScreen(feed, everyMs),
    h("div.about", h("a.name", { href: link("live", { feed: feed.feed }) }, feed.feed), feedPill(feed), feedNote(feed)),
    feed.live && feed.state !== "up" && h("p.faint", `Since ${moment(feed.since)}`),
    feed.daemon !== state.status.daemon && h("p.faint", `Daemon ${feed.daemon}`),
    feed.removable && button("Remove", remove, { "aria-label": `Remove ${feed.feed}` }),
  );
}

function draw(data, params) {
  const everyMs = Math.max(1000, PICTURE_MS * data?.items.filter((feed) => feed.picture).length);
  const tiles = () => h("ul.cards", { class: data.items.length > 24 && "dense" }, data.items.map((feed) => tile(feed, everyMs)));
  return h(
    "section",
    h("div.bar", h("h2", "Wall"), searchBox("Find a feed")),
    data && (data.items.length ? tiles() : empty(params.search ? "No feed has such a name." : "No feeds yet.")),
    pager(data),
  );
}

export const wall = { title: "Wall", load: ({ search, cursor }) => ask("feeds", { search, cursor, order: "trouble", limit: 300 }), draw };

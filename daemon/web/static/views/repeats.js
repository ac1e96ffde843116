// What repeats without a name: watching it, naming it and ignoring it.

import { ask, post, url } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { counted, duration, moment } from "../shared/format.js";
import { button, empty, field, focusOnce, form, pager, screen, tabs, webp } from "../shared/parts.js";
import { attempt, redraw } from "../shared/state.js";
import { tagsField, tagsIn } from "./library.js";

const PICTURE_MS = 300;
let book = {}; // the flip-book that is playing
let naming = {};

function stop() {
  clearInterval(book.timer);
  book = {};
  redraw();
}

function play(id) {
  stop();
  const own = (book = { id, pictures: [], turned: 0 });
  function turn() {
    own.turned += 1;
    if (document.querySelector(".flipping")) redraw();
    else stop();
  }
  attempt(async () => {
    own.pictures = await ask("repeat/pictures", { id });
    if (book === own) own.timer = setInterval(turn, PICTURE_MS);
  });
}

function name(next) {
  naming = next;
  redraw();
}

function namingForm(id) {
  async function save({ reference, title, tags }) {
    if (naming.busy) return;
    name({ id, busy: true });
    const order = { id, reference, title, tags: tagsIn(tags) };
    name((await attempt(async () => `${(await post("repeat/name", order)).id} is in the library.`)) ? {} : { id });
  }
  return form(
    {},
    save,
    field("Id in the library", h("input", { name: "reference", required: true, maxlength: 200, effect: focusOnce })),
    field("Title", h("input", { name: "title" })),
    tagsField(),
    h("div.actions", h("button.primary", naming.busy ? "Saving…" : "Save"), button("Cancel", () => name({}))),
  );
}

function card(item) {
  const { id, ignored } = item;
  const isPlaying = book.id === id;
  const picture = (isPlaying && webp(book.pictures[book.turned % book.pictures.length])) || url("repeat/picture", { id: item.picture });
  const ignore = () => attempt(() => post("repeat/ignore", { id, ignored: !ignored }).then(() => `${id} is ${ignored ? "listed again" : "ignored"}.`));
  return h(
    "li.card",
    { key: id, class: isPlaying && "flipping" },
    screen(picture, "", button(isPlaying ? "Stop" : "Play", () => (isPlaying ? stop() : play(id)), { class: "play corner" })),
    h("strong", `${counted(item.count, "time")}, ${duration(item.duration_s)}`, item.parts > 1 && ` in ${item.parts} parts`),
    h("p.faint", item.feeds.length > 3 ? counted(item.feeds.length, "feed") : item.feeds.join(", "), ` · ${id}`),
    item.last && h("p.faint", `Last ${moment(item.last)}`),
    naming.id === id ? namingForm(id) : h("div.actions", button("Name", () => name({ id })), button(ignored ? "Stop ignoring" : "Ignore", ignore)),
  );
}

const draw = (data, { ignored }) =>
  h(
    "section",
    h("div.bar", h("h2", "Repeats"), tabs("Lists", "ignored", { "": "Unnamed", true: "Ignored" })),
    data && (data.items.length ? h("ul.cards", data.items.map(card)) : empty(ignored ? "Nothing is ignored." : "Nothing repeats that has no name.")),
    pager(data),
  );

export const repeats = { title: "Repeats", load: ({ ignored, feed, cursor }) => ask("repeats", { ignored, feed, cursor, limit: 48 }), draw };

// The references: finding, adding, describing and removing them.

import { link } from "../shared/address.js";
import { ask, post, url } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { duration } from "../shared/format.js";
import { button, empty, field, focusOnce, form, pager, screen, searchBox } from "../shared/parts.js";
import { attempt, redraw } from "../shared/state.js";
import { addFiles, uploads } from "./uploads.js";

let editing = null; // the reference as it was when its form opened

function edit(reference) {
  editing = reference;
  redraw();
}

export const tagsField = (tags = []) => field("Tags, one on each line", h("textarea", { name: "tags", rows: 3, value: tags.join("\n") }));
export const tagsIn = (text) => text.split("\n").map((tag) => tag.trim()).filter(Boolean);

function editor({ id, title, tags }) {
  const change = (path, order, said) => attempt(() => post(path, { id, ...order }).then(() => said)).then((worked) => worked && edit(null));
  function save(typed) {
    // Only what was changed here is sent, so that someone else's change survives.
    const wanted = tagsIn(typed.tags);
    const [tag, untag] = [wanted, tags.filter((each) => !wanted.includes(each))];
    change("reference/edit", { title: typed.title === title ? null : typed.title, tag, untag }, `Saved ${id}.`);
  }
  function remove() {
    if (confirm(`Remove ${id} from the library? Its airings stay in the log.`)) change("reference/remove", {}, `Removed ${id}.`);
  }
  return form(
    {},
    save,
    field("Title", h("input", { name: "title", value: title, effect: focusOnce })),
    tagsField(tags),
    h("div.actions", h("button.primary", "Save"), button("Cancel", () => edit(null)), button("Remove", remove, { class: "danger" })),
  );
}

function card(reference) {
  const { id, title, tags, version } = reference;
  const about = [duration(reference.duration_s), id !== title && id, version > 1 && `version ${version}`];
  return h(
    "li.card",
    { key: id },
    screen(url("reference/picture", { id, v: version })),
    editing?.id === id
      ? editor(editing)
      : [
          h("a.name", { href: link("live", { reference: id, last: "all" }) }, title),
          h("p.faint", about.filter(Boolean).join(" · ")),
          tags.length > 0 && h("p.pills", tags.map((tag) => h("a.pill.plain", { href: link("live", { tag, last: "all" }) }, tag))),
          h("div.actions", button("Edit", () => edit(reference), { "aria-label": `Edit ${title}` })),
        ],
  );
}

function draw(data, { search }) {
  const none = search?.trim() ? `No reference matches “${search.trim()}”.` : "The library is empty.";
  return h(
    "section",
    h("div.bar", h("h2", "Library"), searchBox("Title, id or tag")),
    uploads(),
    data && (data.items.length ? h("ul.cards", data.items.map(card)) : empty(none)),
    pager(data),
  );
}

export const library = { title: "Library", load: ({ search, cursor }) => ask("references", { search, cursor, limit: 48 }), draw, drop: addFiles };

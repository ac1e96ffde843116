// A text field that suggests feeds, references or tags as it is typed in.

import { ask } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { redraw } from "../shared/state.js";

const SOURCES = {
  feeds: ["feeds", (feed) => [[feed.feed, ""]]],
  references: ["references", (reference) => [[reference.id, reference.title]]],
  tags: ["references", (reference) => reference.tags.map((tag) => [tag, ""])],
};
const found = {};

export function suggesting(source, props) {
  async function suggest({ target }) {
    const [[path, options], search] = [SOURCES[source], target.value];
    const { items } = await ask(path, { search, limit: 30 }).catch(() => ({ items: [] }));
    if (search === target.value) found[source] = new Map(items.flatMap(options));
    redraw();
  }
  const options = [...(found[source] ?? [])].map(([value, title]) => h("option", { key: value, value, label: title !== value && title }));
  return [
    h("input", { ...props, list: source, autocomplete: "off", onfocus: suggest, oninput: suggest }),
    h("datalist", { id: source, key: source }, options),
  ];
}

// The queue of airings that need a person.

import { current, go, link } from "../shared/address.js";
import { ask } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { started } from "../shared/format.js";
import { airingScreen, empty, pager } from "../shared/parts.js";
import { pills } from "../shared/verdicts.js";
import { airingKey, airingPanel, loadAiring } from "./airing.js";

const linkTo = (id) => link("review", { ...current().params, id });
let scrolledTo = null;

async function load({ id, cursor, feed }) {
  const queue = await ask("airings", { verdict: "waiting", feed, cursor, limit: 30 });
  const chosen = id ?? queue.items[0]?.id;
  return { queue, details: chosen ? await loadAiring(chosen) : null };
}

function neighbour({ queue, details }, by) {
  const place = queue.items.findIndex((airing) => airing.id === details?.airing.id);
  return queue.items[place < 0 ? 0 : place + by]?.id;
}

const moveOn = (data) => () => go(linkTo(neighbour(data, 1) ?? neighbour(data, -1)), { replace: true });

function key(event, data) {
  const by = { j: 1, k: -1 }[event.key];
  if (!by) return data.details && airingKey(event, data.details, moveOn(data));
  if (neighbour(data, by)) go(linkTo(neighbour(data, by)), { replace: true });
  return true;
}

function draw(data, params) {
  if (!data) return null;
  const { queue, details } = data;
  const chosen = details?.airing.id;
  if (!queue.items.length && !details) {
    return h("section", h("h2", "Review"), empty("Nothing needs a person. Airings come here if they are partial, differ or are in doubt."), pager(queue));
  }
  function keepInSight(element) {
    if (scrolledTo !== chosen) element.parentElement.scrollTo({ top: element.offsetTop - 100, left: element.offsetLeft - 20 });
    scrolledTo = chosen;
  }
  const row = (airing) =>
    h(
      "a.queued",
      { key: airing.id, href: linkTo(airing.id), "aria-current": airing.id === chosen && "true", effect: airing.id === chosen ? keepInSight : null },
      airingScreen(airing),
      h("div", h("strong", airing.title), pills(airing)),
      h("p.faint", `${airing.feed} · ${started(airing)}`),
    );
  return h(
    "div.review",
    h(
      "section",
      h("div.bar", h("h2", "Review"), h("p.faint.keys", h("kbd", "j"), " next ", h("kbd", "k"), " previous")),
      h("div.queue", queue.items.map(row)),
      !queue.items.length && empty("Nothing else needs a person."),
      pager(queue, "cursor", "page", { id: null }),
    ),
    details ? airingPanel(details, moveOn(data)) : h("section.details", empty("The log has no such airing.")),
  );
}

// The address holds the airing, so that a new one never takes its place just before a key is pressed.
const address = ({ details }) => details && linkTo(details.airing.id);

export const review = { title: "Review", load, draw, key, address };

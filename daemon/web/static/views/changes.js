// Who changed what on this page.

import { ask } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { moment } from "../shared/format.js";
import { airingLink, empty, pager, table } from "../shared/parts.js";

const COLUMNS = {
  When: (change) => moment(change.at),
  Who: (change) => change.by,
  What: ({ action, kind, subject }) => [`${action} the ${kind} `, kind === "airing" ? h("a", { href: airingLink(subject) }, subject) : subject],
  Details: (change) => change.detail,
};

const draw = (data) =>
  h("section", h("div.bar", h("h2", "Changes")), data && (data.items.length ? table(COLUMNS, data.items) : empty("Nobody has changed anything on this page yet.")), pager(data));

export const changes = { title: "Changes", load: ({ cursor }) => ask("changes", { cursor }), draw };

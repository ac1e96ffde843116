// Choosing a period. The address has the `last` stretch of time, a `day`, or `since` and `until`.

import { go, here } from "../shared/address.js";
import { h } from "../shared/dom.js";
import { wall, zoneOf } from "../shared/format.js";
import { button, choice, field, form } from "../shared/parts.js";
import { state } from "../shared/state.js";

const LAST = { "1m": "Last minute", "10m": "Last 10 minutes", "1h": "Last hour", "6h": "Last 6 hours", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", all: "Any time" };
const NONE = { last: null, day: null, since: null, until: null };
const [SHORTEST_MS, LONGEST_MS] = [10e3, 10 * 365 * 86400e3];

export const periodLink = (period) => here({ ...NONE, ...period });

/** As the JSON takes it. */
export function periodOf({ last = "1h", day, since, until }) {
  if (day) return { day };
  if (since || until) return { since, until };
  return last === "all" ? {} : { since: last };
}

/** Move it by a share of its length, and multiply that length, about a place in it. */
export function shift(shown, by, scale = 1, about = 0.5) {
  const [since, until] = [Date.parse(shown.since), Date.parse(shown.until)];
  const length = Math.min(Math.max((until - since) * scale, SHORTEST_MS), LONGEST_MS);
  const end = Math.min(since + (by + about) * (until - since) + (1 - about) * length, Math.max(until, Date.parse(state.status.now)));
  const iso = (time) => new Date(Math.round(time / 1000) * 1000).toISOString().replace(".000", "");
  go(periodLink({ since: iso(end - length), until: iso(end) }));
}

function exactPeriod(shown) {
  const input = (name) => h("input", { name, type: "datetime-local", step: 1, required: true });
  function ontoggle({ target }) {
    for (const each of target.querySelectorAll("input")) each.value = shown ? wall(shown[each.name]) : "";
  }
  function submit(period, element) {
    element.closest("details").open = false;
    go(periodLink(period));
  }
  const zone = zoneOf(shown?.since ?? state.status.now);
  return h(
    "details.popover",
    { ontoggle },
    h("summary.button", "From and to"),
    form({}, submit, field(`From (${zone})`, input("since")), field(`To (${zone})`, input("until")), h("button.primary", "Show")),
  );
}

export function periodControls(shown, params) {
  const last = params.day || params.since || params.until ? "" : (params.last ?? "1h");
  const options = last in LAST ? LAST : { [last]: last ? `Last ${last}` : "Chosen period", ...LAST };
  const step = (sign, label, ...how) => button(sign, () => shown && shift(shown, ...how), { "aria-label": label, title: label });
  // While its year is being typed, a date is in the first millennium.
  function onchange({ target }) {
    if (!target.value.startsWith("0")) go(periodLink({ day: target.value }));
  }
  return h(
    "div.controls",
    choice("Period", last, options, (last) => go(periodLink({ last }))),
    h("input", { type: "date", "aria-label": "Day", value: params.day ?? "", onchange }),
    exactPeriod(shown),
    h("div.joined", step("←", "Earlier", -0.5), step("−", "Zoom out", 0, 2), step("+", "Zoom in", 0, 0.5), step("→", "Later", 0.5)),
  );
}

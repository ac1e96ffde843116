// The timeline, and the list of what happened in its period.

import { go, here } from "../shared/address.js";
import { ask, url } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { duration, moment, seconds, started, words } from "../shared/format.js";
import { airingLink, airingScreen, choice, empty, pager, searchBox, table, tabs } from "../shared/parts.js";
import { state } from "../shared/state.js";
import { pills } from "../shared/verdicts.js";
import { lanes } from "./lanes.js";
import { periodControls, periodLink, periodOf } from "./period.js";
import { suggesting } from "./suggestions.js";

const [LANES, MARKS, ROWS] = [8, 250, 30];
const VERDICTS = { "": "Any verdict", complete: "Complete", partial: "Partial", interrupted: "Interrupted", "wrong version": "Wrong version", silent: "Silent", waiting: "Waiting for review", rejected: "Rejected" };

const airingRow = (airing) =>
  h(
    "a.airing",
    { key: airing.id, href: airingLink(airing.id) },
    airingScreen(airing),
    h("div", h("strong", airing.title), h("p.faint", airing.feed)),
    h("div.when", started(airing), h("p.faint", seconds(airing.end_s - airing.start_s))),
    pills(airing),
  );
const RERUNS = {
  Start: started,
  Length: (rerun) => seconds(rerun.duration_s),
  Feed: (rerun) => rerun.feed,
  "First shown": (rerun) => `${rerun.source_feed}, ${started({ start: rerun.source_start, start_s: rerun.source_start_s })}`,
};
const SPELLS = {
  Start: (spell) => moment(spell.start),
  Length: (spell) => (spell.end ? duration((Date.parse(spell.end) - Date.parse(spell.start)) / 1000) : "still going on"),
  Feed: (spell) => spell.feed,
  Cause: (spell) => [words(spell.cause), spell.detail].filter(Boolean).join(": "),
};
const LISTS = {
  airings: (items) => h("div.airings", items.map(airingRow)),
  reruns: (items) => table(RERUNS, items),
  "blind-spells": (items) => table(SPELLS, items),
};

const listOf = ({ list }) => (Object.hasOwn(LISTS, list) ? list : "airings");
const filtersOf = ({ feed, reference, tag, verdict, ...rest }) => ({ feed, reference, tag, verdict, ...periodOf(rest) });

async function load(params) {
  const [filters, kind] = [filtersOf(params), listOf(params)];
  const whole = !filters.since && !filters.until && !filters.day && { since: "9999w" };
  const [timeline, list] = await Promise.all([
    ask("timeline", { ...filters, ...whole, search: params.search, cursor: params.lanes, order: "trouble", limit: LANES, marks: MARKS }),
    ask(kind, { ...filters, cursor: params.cursor, limit: ROWS }),
  ]);
  return { timeline, list, kind };
}

function filters(params) {
  const filter = (name, label, source) => {
    const onchange = (event) => go(here({ [name]: event.target.value.trim(), lanes: null }));
    return suggesting(source, { type: "search", key: name, placeholder: label, "aria-label": label, value: params[name] ?? "", onchange });
  };
  const isFiltered = params.feed || params.reference || params.tag || params.verdict;
  return h(
    "div.controls.filters",
    filter("feed", "Feed", "feeds"),
    listOf(params) === "airings" && [
      filter("reference", "Spot", "references"),
      filter("tag", "Tag", "tags"),
      choice("Verdict", params.verdict ?? "", VERDICTS, (verdict) => go(here({ verdict }))),
    ],
    isFiltered && h("a", { href: here({ feed: null, reference: null, tag: null, verdict: null }) }, "Clear the filters"),
  );
}

function listing({ list, kind }, params) {
  if (list.items.length) return LISTS[kind](list.items);
  if (list.next) return empty("None among the latest entries. The next page looks further back.");
  const none = `No ${kind.replace("-", " ")}${params.reference && kind === "airings" ? ` of ${params.reference}` : ""}`;
  return params.last === "all" ? empty(`${none}.`) : empty(`${none} in this period. `, h("a", { href: periodLink({ last: "all" }) }, "Show any time"));
}

function draw(data, params) {
  const page = data && { ...data.timeline, now: state.status.now };
  const noFeeds = params.search || params.feed ? "No such feed was watched in this period." : "No feeds yet. Name one when you start rerunwatch watch.";
  return [
    h(
      "section",
      h("div.bar", h("h2", "Timeline"), searchBox("Find a feed", "search", { lanes: null }), periodControls(page, params)),
      page && (page.items.length ? lanes(page) : empty(noFeeds)),
      pager(page, "lanes", "feeds"),
    ),
    h(
      "section",
      h(
        "div.bar",
        tabs("Lists", "list", { "": "Airings", reruns: "Reruns", "blind-spells": "Blind spells" }),
        filters(params),
        h("a.button", { href: url(`${listOf(params)}.csv`, filtersOf(params)), download: true }, "Download CSV"),
      ),
      data && [listing(data, params), pager(data.list)],
    ),
  ];
}

export const live = { title: "Timeline", load, draw };

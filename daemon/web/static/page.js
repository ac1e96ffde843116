// The frame around the views, and the two loops that keep it and them up to date.
//
// A view has a `title`, `load(params)` and `draw(data, params)`, where `data` is null until it has
// loaded. It may take a `key` that is pressed and a `drop` of files, and give a more exact `address`.

import { current, link, rewrite } from "./shared/address.js";
import { ask } from "./shared/api.js";
import { h, patch } from "./shared/dom.js";
import { counted, moment } from "./shared/format.js";
import { account, logInByLink, loginDialog, loginForm } from "./shared/login.js";
import { button, empty } from "./shared/parts.js";
import { Poll } from "./shared/polling.js";
import { state, update } from "./shared/state.js";
import { airing } from "./views/airing.js";
import { bookings } from "./views/bookings.js";
import { changes } from "./views/changes.js";
import { library } from "./views/library.js";
import { live } from "./views/live.js";
import { repeats } from "./views/repeats.js";
import { review } from "./views/review.js";
import { wall } from "./views/wall.js";

const LISTED = { live, wall, review, library, repeats, bookings, changes };
const VIEWS = new Map(Object.entries({ ...LISTED, airing }));
const view = () => VIEWS.get(current().view) ?? live;
let asked = null;
let shown = { view: null, hash: null, data: null };

const status = new Poll(
  () => ask("status"),
  (found, failure) => Object.assign(state, { status: found ?? state.status, locked: failure ? failure.status === 401 : false }),
);
const content = new Poll(
  () => {
    asked = location.hash;
    return Promise.all([ask("summary"), view().load(current().params)]);
  },
  (found, failure) => {
    if (asked !== location.hash) return; // its `hashchange` is yet to come
    const exact = found && view().address?.(found[1]);
    if (exact && exact !== location.hash) rewrite(exact);
    // Old data may stay on show, marked as such, but never under another address.
    const kept = shown.hash === location.hash && !isRefusal(failure) ? shown.data : null;
    shown = { view: view(), hash: location.hash, data: found ? found[1] : kept };
    state.summary = found?.[0] ?? state.summary;
  },
  5,
);

const isRefusal = (failure) => failure?.status < 500;

function staleness() {
  const failure = [status.failure, content.failure].find((each) => each && !isRefusal(each));
  return failure?.message ?? ((status.late || content.late) && "the daemon is slow to answer");
}

function health(stale) {
  if (stale) return h("span.pill.bad", `Out of date: ${stale}`);
  if (!state.status || state.locked) return null;
  const { feeds = 0, down = 0, faulty = 0 } = state.summary ?? {};
  const troubles = [down > 0 && `${down} of ${counted(feeds, "feed")} down`, faulty > 0 && `${faulty} black, frozen or silent`];
  const said = [...state.status.problems, ...state.status.warnings, ...troubles].filter(Boolean).join("; ");
  const tone = down || state.status.problems.length ? "bad" : said ? "warn" : "good";
  return h("a.pill", { class: tone, href: link("wall") }, said || (feeds ? `${counted(feeds, "feed")} up` : "Ready"));
}

function navigation() {
  const waiting = state.summary?.waiting;
  const tab = ([name, each]) =>
    h(
      "a",
      { href: link(name), "aria-current": each === view() && "page" },
      each.title,
      each === review && waiting > 0 && h("span.count", waiting.toLocaleString("en")),
    );
  return h("nav.views", { "aria-label": "Views" }, Object.entries(LISTED).map(tab));
}

function notice() {
  const { words, failed } = state.notice ?? {};
  const close = button("Close", () => update({ notice: null }));
  return h("div.notices", { role: "status" }, words && h("p.notice", { class: failed && "failure" }, h("span", words), close));
}

function body() {
  if (state.locked) return h("section.narrow", loginForm());
  if (!state.status) return empty(status.failure?.message ?? "Loading…");
  const refusal = isRefusal(content.failure) && content.failure.status !== 401 && shown.hash === location.hash;
  return [
    refusal && h("p.failure", { role: "alert" }, content.failure.message),
    h("div.view", { key: view().title }, view().draw(shown.view === view() ? shown.data : null, current().params)),
  ];
}

function draw() {
  const stale = staleness();
  document.title = `${view().title} · rerunwatch`;
  patch(
    document.getElementById("page"),
    h(
      "header",
      h("h1", h("img", { src: "icon.svg", alt: "" }), "rerunwatch"),
      !state.locked && navigation(),
      h("p.health", { role: "status" }, health(stale)),
      account(),
    ),
    h("main", { class: stale && "stale", "aria-busy": String(shown.hash !== location.hash) }, body()),
    state.status &&
      !state.locked &&
      h("footer", `Daemon ${state.status.daemon}, as of ${moment(state.status.now)}`, state.status.zone && ` (${state.status.zone})`),
    notice(),
    loginDialog(),
  );
}

function reloadAll() {
  status.now();
  content.now();
}

addEventListener("redraw", draw);
addEventListener("reload", reloadAll);
addEventListener("visibilitychange", () => document.hidden || reloadAll());
addEventListener("hashchange", () => {
  const cursor = new URLSearchParams(shown.hash?.split("?")[1]).get("cursor");
  if (shown.view !== view() || cursor !== (current().params.cursor ?? null)) scrollTo(0, 0);
  draw();
  content.now();
});
addEventListener("keydown", (event) => {
  const isOurs = !(event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea, dialog"));
  // While another address loads, a key would act on something that is about to go.
  if (isOurs && shown.hash === location.hash && shown.data && view().key?.(event, shown.data)) event.preventDefault();
});
addEventListener("dragover", (event) => view().drop && event.preventDefault());
addEventListener("drop", (event) => {
  if (!view().drop || !event.dataTransfer.files.length) return;
  event.preventDefault();
  view().drop([...event.dataTransfer.files]);
});
await logInByLink();
reloadAll();

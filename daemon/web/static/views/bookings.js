// The verdicts of a schedule that is dropped here, or else of the one that the daemon follows.

import { current } from "../shared/address.js";
import { ask, upload, url } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { counted, moment, wall, watchedShare } from "../shared/format.js";
import { airingLink, button, dropZone, empty, pager, table, tabs } from "../shared/parts.js";
import { attempt, redraw, state, update } from "../shared/state.js";
import { pill } from "../shared/verdicts.js";

const ROWS = 100;
let dropped = null; // the file, and its report for each tab once that has come

const COLUMNS = {
  Verdict: (row) => pill(row.verdict),
  Booked: (row) => row.booked && `${moment(row.booked)}${row.booked_until ? ` to ${wall(row.booked_until).slice(11)}` : ""}`,
  Feed: (row) => row.feed,
  Spot: (row) => row.spot || row.airing?.reference,
  Aired(row) {
    const [id, start] = [row.airing?.id ?? row.airing_id, row.airing?.start ?? row.aired];
    return id && h("a", { href: airingLink(id) }, start ? moment(start) : "undated");
  },
  Line: (row) => row.line,
  Note: (row) => row.note,
};

function check([file]) {
  if (!state.status.user) return update({ loggingIn: true });
  dropped = { file, reports: {} };
  checkTab(current().params.problems ?? "");
}

async function checkTab(problems) {
  const own = dropped;
  own.reports[problems] = null;
  redraw();
  const worked = await attempt(async () => {
    own.reports[problems] = await (await upload("schedule", own.file, { problems })).json();
  });
  if (!worked && dropped === own) close();
}

function close() {
  dropped = null;
  redraw();
}

const download = (problems) =>
  attempt(async () => {
    const href = URL.createObjectURL(await (await upload("schedule.csv", dropped.file, { problems })).blob());
    Object.assign(document.createElement("a"), { href, download: "verdicts.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60e3);
  });

function report({ problems = "", cursor = 0 }) {
  const found = dropped.reports[problems];
  if (!found) return empty(`Checking ${dropped.file.name}…`);
  const first = Number(cursor) < found.findings.length ? Number(cursor) : 0;
  const rows = found.findings.slice(first, first + ROWS);
  const unknown = found.unknown_feeds.map((name) => `No feed is called ${name}. If it is another name for one, add it to the setting aliases.`);
  return [
    h("div.bar", h("h3", dropped.file.name), button("Download CSV", () => download(problems)), button("Close the file", close)),
    h("div.summary", found.summary.map((line) => h("p", line)), h("p", `Watched: ${watchedShare(found.watched)} of its period.`)),
    [...unknown, ...found.problems].map((line) => h("p.failure", line)),
    found.count > found.findings.length && h("p.faint", `Only the CSV has all ${counted(found.count, "row")}.`),
    rows.length ? table(COLUMNS, rows, (_, n) => first + n) : empty("Everything aired as booked."),
    pager({ next: first + ROWS < found.findings.length && first + ROWS }),
  ];
}

function followed(data, { problems }) {
  if (!data.items.length && !data.next) return empty(problems ? "No booking has a problem." : "No verdicts yet. They also appear here if the daemon follows a schedule.");
  const csv = h("a.button", { href: url("bookings.csv", { problems }), download: true }, "Download CSV");
  return [h("div.bar", h("h3", "The schedule that the daemon follows"), csv), table(COLUMNS, data.items), pager(data)];
}

function load({ problems = "", cursor }) {
  if (dropped && !(problems in dropped.reports)) checkTab(problems);
  // A cursor into a dropped file is only a row's number.
  return ask("bookings", { problems, cursor: cursor?.includes("_") && cursor, limit: ROWS });
}

const draw = (data, params) =>
  h(
    "section",
    h("div.bar", h("h2", "Bookings"), tabs("Lists", "problems", { "": "All", true: "Problems" })),
    dropZone("Drop an order or a traffic log here to check it,", check),
    dropped ? report(params) : data && followed(data, params),
  );

export const bookings = { title: "Bookings", load, draw, drop: check };

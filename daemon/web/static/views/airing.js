// One airing: what aired, what differed, its clip, its break and its evidence.

import { link } from "../shared/address.js";
import { ask, url } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { fixed, moment, percent, seconds, started } from "../shared/format.js";
import { airingLink, empty, screen, webp } from "../shared/parts.js";
import { describeDifference, partAired, pills } from "../shared/verdicts.js";
import { deciding } from "./deciding.js";
import { play, player } from "./player.js";

const AROUND_MS = 5 * 60e3;

function referenceBar(airing) {
  const whole = airing.reference_duration_s ?? airing.reference_end_s;
  const stretch = (kind, { reference_start_s: first, reference_end_s: last }, title) =>
    h("div.stretch", { class: kind, title, style: { left: percent(first / whole), width: percent((last - first) / whole) } });
  const tone = (each) => (each.blind ? "plain" : ["missing", "covered"].includes(each.kind) ? "warn" : "bad");
  return h(
    "div.reference",
    h(
      "div.track",
      { role: "img", "aria-label": partAired(airing) },
      stretch("good", airing, "Aired"),
      airing.differences.map((each) => stretch(`difference ${tone(each)}`, each, describeDifference(each))),
    ),
    h("div.ends.faint", h("span", "0 s"), h("span", airing.reference_duration_s ? seconds(whole) : "Its full length was not logged")),
    h("p.part", partAired(airing)),
    airing.differences.length > 0 && h("ul.legend", airing.differences.map((each) => h("li", { class: tone(each) }, describeDifference(each)))),
  );
}

const figure = (caption, ...picture) => h("figure", screen(...picture), h("figcaption.faint", caption));

/** The feed's picture beside the reference's, each with a frame around the place that differs. */
function differingPair({ difference, aired, reference }) {
  const [left, top, width, height] = (difference.region ?? []).map(percent);
  const region = difference.region && h("div.region", { style: { left, top, width, height } });
  return h(
    "div.side-by-side",
    figure(`Aired. ${describeDifference(difference)}`, webp(aired), "What aired", region),
    figure("Reference", webp(reference), "The reference", region),
  );
}

function proofPairs(pairs) {
  const column = (pair) =>
    h(
      "div",
      figure(`Aired, at ${seconds(pair.reference_s)}`, webp(pair.aired), "What aired"),
      figure(pair.reference ? "Reference" : "None of the reference", webp(pair.reference), "The reference's nearest picture"),
    );
  return pairs.length ? h("div.pairs", pairs.map(column)) : empty("This daemon holds no pictures of this airing.");
}

function breakOf({ break: found, airing }) {
  function spot(each) {
    const name = each.airing_id ? h("a", { href: airingLink(each.airing_id) }, each.title) : "Unknown spot";
    const isThis = each.airing_id === airing.id;
    return h("li", { "aria-current": isThis && "true" }, h("span.faint", each.position ?? "?"), h("span", name), h("span.faint", seconds(each.end_s - each.start_s, 1)));
  }
  return found && [h("h3", "Its break"), h("p.faint", `${started(found)}${found.cued ? ", cued" : ""}`), h("ol.break", found.spots.map(spot))];
}

function facts({ airing, time_in_doubt }) {
  const { review, start, end, feed, reference } = airing;
  const near = (time, by) => new Date(Date.parse(time) + by).toISOString();
  const around = start ? { since: near(start, -AROUND_MS), until: near(end ?? start, AROUND_MS) } : { last: "all" };
  const listed = {
    Start: started(airing),
    "In doubt": time_in_doubt && "Its time may be wrong, because it lies in a blind spell.",
    Length: seconds(airing.end_s - airing.start_s),
    Feed: h("a", { href: link("live", { feed, ...around }) }, feed),
    Reference: [h("a", { href: link("live", { reference, last: "all" }) }, reference), `, version ${airing.version}`],
    Coverage: `${fixed(100 * airing.coverage, 0)}%`,
    Score: fixed(airing.score, 2),
    Tags: airing.tags.join(", "),
    "May also be": airing.alternatives.join(", "),
    Checked: airing.checked.join(", ") || "nothing",
    Loudness: airing.loudness_lufs !== null && `${fixed(airing.loudness_lufs, 1)} LUFS`,
    Review: review && `${review.decision} by ${review.by}, ${moment(review.at)}`,
    Note: review?.note,
    "Found as": review?.found && review.found.reference !== reference && review.found.reference,
    Id: airing.id,
  };
  return h("dl", Object.entries(listed).map(([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value))));
}

function evidence({ airing: { id }, clip }) {
  const file = (label, path) => h("a.button", { href: url(path, { id }), download: true }, label);
  return [h("h3", "Evidence"), h("div.actions", file("PDF", "airing/evidence"), clip && [file("MP4", "airing/video"), file("Clip as broadcast", "airing/clip")])];
}

export function airingPanel(details, decided) {
  const { airing, differing, clip } = details;
  const pairs = details.large.length ? details.large : details.proof;
  return h(
    "section.details",
    { key: airing.id },
    h("div.bar", h("h2", airing.title), pills(airing)),
    deciding(airing, decided).draw(),
    h(
      "div.columns",
      h("div.stack", referenceBar(airing), differing.map(differingPair), proofPairs(pairs)),
      h("div.stack", clip && player(airing.id, webp(pairs[pairs.length >> 1]?.aired)), facts(details), evidence(details), breakOf(details)),
    ),
  );
}

export function airingKey(event, details, decided) {
  if (event.key !== "p" || !details.clip) return deciding(details.airing, decided).key(event);
  play(details.airing.id);
  return true;
}

/** Null if there is no such airing. */
export const loadAiring = (id) => ask("airing", { id }).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const airing = {
  title: "Airing",
  load: async ({ id }) => ({ id, details: await loadAiring(id) }),
  draw(data, { id }) {
    if (!data || data.id !== id) return null;
    return data.details ? airingPanel(data.details) : h("section", empty("The log has no such airing. It may have been pruned."));
  },
  key: (event, { details }) => details && airingKey(event, details),
};

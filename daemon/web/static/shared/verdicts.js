// What became of an airing, in the words of `rerunwatch airings`.

import { h } from "./dom.js";
import { fixed, seconds } from "./format.js";

const SLACK_S = 0.5; // what a complete airing may lack
const TONES = { complete: "good", aired: "good", covered: "good", "wrong version": "bad", silent: "bad", missed: "bad", unreadable: "bad", "not watched": "plain", "not booked": "plain" };

export const toneOf = (verdict) => TONES[verdict] ?? "warn";
export const pill = (label, tone = toneOf(label)) => h("span.pill", { class: tone }, label);

function verdictOf(airing) {
  const kinds = airing.differences.map((difference) => difference.kind);
  if (kinds.includes("lettering") || kinds.includes("sound")) return "wrong version";
  if (kinds.includes("silent")) return "silent";
  return airing.complete ? "complete" : airing.interrupted ? "interrupted" : "partial";
}

export function pills(airing) {
  const verdict = verdictOf(airing);
  const isShort = verdict === "partial" || verdict === "interrupted";
  return h(
    "span.pills",
    pill(isShort ? `${verdict} ${fixed(100 * airing.coverage, 0)}%` : verdict, toneOf(verdict)),
    airing.differences.some((each) => each.kind === "covered") && pill("covered", "warn"),
    airing.alternatives.length > 0 && pill("in doubt"),
    airing.outdated && pill(`outdated version ${airing.version}`),
    airing.review && pill(airing.review.decision, "plain"),
  );
}

/** Which part of the reference aired, and which of its ends did not. */
export function partAired(airing) {
  const { reference_start_s: first, reference_end_s: last, reference_duration_s: whole } = airing;
  const part = `Aired from ${seconds(first)} to ${seconds(last)}${whole ? ` of ${seconds(whole)}` : ""}.`;
  if (airing.complete) return part;
  // Format 1 did not record which end of an interrupted airing a blind spell hid.
  const isBlind = (end) => airing.blind_ends.includes(end) || (airing.interrupted && !airing.blind_ends.length);
  const lack = (end, name, length) => length > SLACK_S && `The ${name} ${seconds(length)} ${isBlind(end) ? "were not watched" : "did not air"}.`;
  return [part, lack("head", "first", first), lack("tail", "last", whole - last)].filter(Boolean).join(" ");
}

const DIFFERENCES = {
  lettering: "Other lettering",
  sound: "Other sound",
  silent: "No sound",
  missing: "Frozen, black or lost",
  covered: "Covered by graphics",
};

export const describeDifference = (each) =>
  `${each.blind ? "Not watched" : DIFFERENCES[each.kind]} from ${seconds(each.reference_start_s, 1)} to ${seconds(each.reference_end_s, 1)}`;

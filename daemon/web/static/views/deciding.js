// Confirming, rejecting and reassigning an airing, by mouse or by key.

import { post } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { airingLink, button, field, focusOnce, form } from "../shared/parts.js";
import { attempt, redraw } from "../shared/state.js";
import { suggesting } from "./suggestions.js";

const NUMBERED = 9;
let open = {}; // the form that is open, and for which airing
let isBusy = false;

function show(next) {
  open = next;
  redraw();
}

/** `decided` is called once the airing needs no more attention. */
export function deciding(airing, decided = () => {}) {
  const { id } = airing;
  async function decide(order) {
    if (isBusy) return;
    isBusy = true;
    await attempt(async () => {
      const { title, review } = await post("airing/review", { id, ...order });
      show({});
      if (order.decision || order.reference) decided();
      return [h("a", { href: airingLink(id) }, title), `: ${order.note === undefined ? review.decision : "noted"}.`];
    });
    isBusy = false;
  }
  const actions = [
    ["c", "Confirm", () => decide({ decision: "confirmed" })],
    ["r", "Reject", () => decide({ decision: "rejected" })],
    ["a", "Reassign", () => show({ id, form: "reference" })],
    ["n", "Note", () => show({ id, form: "note" })],
    ...airing.alternatives.slice(0, NUMBERED).map((reference, n) => [`${n + 1}`, `It was ${reference}`, () => decide({ reference })]),
  ];

  function key(event) {
    const action = !event.repeat && actions.find(([letter]) => letter === event.key.toLowerCase());
    if (action) action[2]();
    return action;
  }

  function draw() {
    const inputs = {
      reference: () => field("The reference that aired", suggesting("references", { name: "reference", required: true, effect: focusOnce })),
      note: () => field("Note", h("input", { name: "note", maxlength: 2000, value: airing.review?.note, effect: focusOnce })),
    };
    function onkeydown(event) {
      if (event.key === "Escape") show({});
    }
    const labelled = ([letter, label, act]) =>
      button([label, h("kbd", { "aria-hidden": "true" }, letter)], act, { class: letter === "c" && "primary", "aria-keyshortcuts": letter });
    return [
      h("div.actions", actions.map(labelled)),
      open.id === id &&
        form({ key: open.form, class: "inline", onkeydown }, decide, inputs[open.form](), h("button.primary", "Save"), button("Cancel", () => show({}))),
    ];
  }

  return { key, draw };
}

// Files that are dropped on the library. They are added one after another.

import { upload } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { button, dropZone, field, form } from "../shared/parts.js";
import { redraw, reload, state, update } from "../shared/state.js";

let files = []; // each with its `step`, and the `query` that it is sent with
let turn = Promise.resolve();
let count = 0;

async function send(entry) {
  try {
    // A browser cannot read a refusal that comes while it is still sending.
    if (entry.file.size > state.status.upload_mb * 1e6) throw new Error(`It is larger than ${state.status.upload_mb} MB.`);
    Object.assign(entry, { step: "busy", said: "Adding…" });
    redraw();
    const { outcome, reference } = await (await upload("reference/add", entry.file, entry.query)).json();
    Object.assign(entry, { step: "done", said: `${reference.id}: ${outcome}, version ${reference.version}` });
  } catch (error) {
    Object.assign(entry, { step: error.status === 409 ? "taken" : "failed", said: error.message });
  }
  reload();
}

function queue(entry, query = {}) {
  Object.assign(entry, { step: "busy", said: "Waiting…", query: { ...entry.query, ...query } });
  turn = turn.then(() => send(entry));
  redraw();
}

export function addFiles(dropped) {
  if (!state.status.user) return update({ loggingIn: true });
  const added = dropped.map((file) => ({ file, key: count++, step: "still", said: "" }));
  files = [...files.filter((entry) => entry.step !== "done"), ...added];
  added.filter((entry) => !entry.file.type.startsWith("image/")).forEach((entry) => queue(entry));
  redraw();
}

function row(entry) {
  function dismiss() {
    files = files.filter((other) => other !== entry);
    redraw();
  }
  const length = field("Seconds on air", h("input", { name: "length_s", type: "number", min: 1, step: "any", required: true }));
  return h(
    "li",
    { key: entry.key },
    h("strong", entry.file.name),
    h("span", { class: entry.step === "failed" && "failure", role: "status" }, entry.said),
    entry.step === "still" && form({ class: "inline" }, (query) => queue(entry, query), length, h("button.primary", "Add")),
    entry.step === "taken" && button("Add as a new version", () => queue(entry, { replace: "true" })),
    entry.step !== "busy" && button("Dismiss", dismiss, { key: "dismiss" }),
  );
}

export const uploads = () => [dropZone("Drop videos, sound or slides here to add them,", addFiles, true), files.length > 0 && h("ul.uploads", files.map(row))];

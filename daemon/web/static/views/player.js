// An airing's clip. The daemon converts it on request, so it is fetched only when it is wanted.

import { request } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { button, screen } from "../shared/parts.js";
import { attempt, redraw } from "../shared/state.js";

let clip = {}; // the one that is held: its airing's id, and its address once it has come

async function fetchClip(id) {
  URL.revokeObjectURL(clip.src);
  const wanted = (clip = { id, autoplay: true });
  redraw();
  const worked = await attempt(async () => {
    const video = await (await request("airing/video", { id })).blob();
    if (clip === wanted) clip.src = URL.createObjectURL(video);
  });
  if (!worked && clip === wanted) clip = {};
  redraw();
}

export function play(id) {
  const video = document.querySelector("video");
  if (clip.id !== id) fetchClip(id);
  else video?.[video.paused ? "play" : "pause"]();
}

export function player(id, poster) {
  const onplay = () => void (clip.autoplay = false); // coming back to it must not start it again
  if (clip.id === id && clip.src) return h("video.screen", { src: clip.src, controls: true, playsinline: true, autoplay: clip.autoplay, onplay });
  const label = clip.id === id ? "Preparing the clip…" : ["Play the clip", h("kbd", { "aria-hidden": "true" }, "p")];
  return screen(poster, "", button(label, () => play(id), { class: "play primary", "aria-keyshortcuts": "p" }));
}

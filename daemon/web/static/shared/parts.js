// Small pieces that several views use.

import { current, go, here, link } from "./address.js";
import { url } from "./api.js";
import { h } from "./dom.js";
import { state } from "./state.js";

const SETTLING_MS = 10000; // an airing's pictures are written a little after the airing itself

export const empty = (...said) => h("p.empty", ...said);
export const webp = (data) => data && `data:image/webp;base64,${data}`;
export const airingLink = (id) => link("airing", { id });
export const button = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);

/** A 16:9 frame, which stays empty if there is no such picture. */
export function screen(src, alt = "", ...over) {
  const show = (event) => event.target.classList.toggle("absent", event.type === "error");
  return h("div.screen", src && h("img", { loading: "lazy", src, alt, onload: show, onerror: show }), over);
}

export function airingScreen(airing) {
  const isFresh = Date.parse(state.status.now) - Date.parse(airing.end) < SETTLING_MS;
  return screen(url("airing/picture", { id: airing.id, v: isFresh && state.status.now }));
}

export const field = (label, input) => h("label.field", h("span", label), input);

/** Its text is a parameter of the address. */
export function searchBox(label, name = "search", resets = {}) {
  const value = current().params[name] ?? "";
  const oninput = (event) => go(here({ [name]: event.target.value, ...resets }), { replace: value !== "" });
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

export function choice(label, value, options, choose) {
  const listed = Object.entries(options).map(([value, name]) => h("option", { value, key: value }, name));
  return h("select", { "aria-label": label, value, onchange: (event) => choose(event.target.value) }, listed);
}

export function tabs(label, name, options) {
  const chosen = current().params[name] ?? "";
  const tab = ([value, title]) => h("a", { href: here({ [name]: value }), "aria-current": value === chosen && "true" }, title);
  return h("nav.tabs", { "aria-label": label }, Object.entries(options).map(tab));
}

export function pager(listing, name = "cursor", noun = "page", resets = {}) {
  const isFirst = !current().params[name];
  if (!listing || (isFirst && !listing.next)) return null;
  return h(
    "div.pager",
    !isFirst && h("a.button", { key: "first", href: here({ [name]: null, ...resets }) }, `First ${noun}`),
    listing.next && h("a.button", { key: "next", href: here({ [name]: listing.next, ...resets }) }, `Next ${noun}`),
  );
}

/** `submit` gets the fields by name. */
export function form(props, submit, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)), event.target);
  }
  return h("form", { ...props, onsubmit }, children);
}

/** For the field that gets the focus when its form appears. */
export function focusOnce(element) {
  if (!element.dataset.focused) element.focus();
  element.dataset.focused = "yes";
}

/** On a phone each row becomes a block, with the headings beside its cells. */
export function table(columns, rows, key = (row) => row.id) {
  const cells = (row) => Object.entries(columns).map(([name, cell]) => h("td", { "data-heading": name }, cell(row)));
  return h(
    "table",
    h("thead", h("tr", Object.keys(columns).map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", rows.map((row, n) => h("tr", { key: key(row, n) }, cells(row)))),
  );
}

/** Files can be dropped anywhere on a view that has a `drop`. This is the way without a mouse. */
export function dropZone(invitation, take, multiple = false) {
  function onchange(event) {
    take([...event.target.files]);
    event.target.value = "";
  }
  return h("label.drop", h("input", { type: "file", multiple, onchange }), invitation, " or ", h("u", "choose a file"));
}

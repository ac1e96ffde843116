// What the views share. Text only ever enters the page as text nodes and properties.

export const byId = (id) => document.getElementById(id);

/** `make("p.faint", {title}, ...children)` */
export function make(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

export const text = (kind, ...children) => make(kind, {}, ...children);

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  // A browser refuses to fetch relative to an address that was typed with its password.
  return new URL(`api/${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
}

export async function ask(path, query) {
  const response = await fetch(address(path, query), { signal: AbortSignal.timeout(60000) });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? response.statusText);
}

/** A 16:9 frame, which stays empty if there is no such picture. */
export function screen(source) {
  const onerror = (event) => event.target.remove();
  return text("div.screen", source && make("img", { src: source, alt: "", onerror }));
}

export function moment(iso, options = {}) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? {} : { day: "numeric", month: "short" };
  const time = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  return date.toLocaleString([], { ...day, ...time, ...options });
}

export function length(seconds, digits = 1) {
  if (seconds < 120) return `${seconds.toFixed(digits)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

/** One page of a list at a time. It is redrawn only when its items have changed. */
export class Pager {
  #cursors = [];
  #drawn = "";
  #asked = 0;

  constructor(id, path, query, draw, empty) {
    Object.assign(this, { path, query, draw, empty });
    this.body = text("div");
    this.back = make("button", { onclick: () => this.#turn(this.#cursors.slice(0, -1)) }, "Previous");
    this.on = make("button", { onclick: () => this.#turn([...this.#cursors, this.next]) }, "Next");
    this.buttons = make("div.pager", { hidden: true }, this.back, this.on);
    byId(id).append(this.body, this.buttons);
  }

  restart() {
    this.#turn([]);
  }

  #turn(cursors) {
    this.#cursors = cursors;
    this.refresh().catch(() => {}); // the next regular refresh says what is wrong
  }

  async refresh() {
    const asked = ++this.#asked;
    const page = await ask(this.path, { ...this.query(), cursor: this.#cursors.at(-1) });
    const state = JSON.stringify(page);
    if (asked !== this.#asked || state === this.#drawn) return;
    [this.#drawn, this.next] = [state, page.next];
    [this.back.disabled, this.on.disabled] = [!this.#cursors.length, !page.next];
    this.buttons.hidden = this.back.disabled && this.on.disabled;
    this.body.replaceChildren(page.items.length ? this.draw(page) : text("p.empty", this.empty));
  }
}

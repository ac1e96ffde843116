// The address holds the view and its filters, as in #live?feed=one&day=2027-01-02.

export function current() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
  return { view: view || "live", params: Object.fromEntries(new URLSearchParams(query)) };
}

export const encode = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();

export const link = (view, params = {}) => `#${[view, encode(params)].filter(Boolean).join("?")}`;

/** This view with other filters, from the top of its list. */
export function here(changes) {
  const { view, params } = current();
  return link(view, { ...params, cursor: null, ...changes });
}

/** Change the address but not the view. */
export const rewrite = (hash) => history.replaceState(null, "", location.origin + location.pathname + hash);

/** With `replace`, Back skips the present address. */
export function go(hash, { replace = false } = {}) {
  if (!replace && hash !== location.hash) history.pushState(null, "");
  rewrite(hash);
  dispatchEvent(new Event("hashchange"));
}

// The one way to draw: describe the page with `h`, and `patch` changes only what differs.
// Nodes stay, and so do focus, typing and clicks. Text never enters as HTML.

const PROPERTIES = new Set(["value", "checked"]);
const drawn = new WeakMap(); // for each element, the description that it shows

/**
 * `h("a.pill", {href}, ...children)`. Besides attributes, it takes `on...` handlers, a `style`
 * object, a `key` that identifies it among its siblings, and an `effect` to run on the element.
 */
export function h(kind, ...rest) {
  const [tag, ...classes] = kind.split(".");
  const hasProps = rest[0]?.constructor === Object && !rest[0].tag;
  const props = hasProps ? { ...rest.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return { tag, kind, props, children: rest };
}

export function patch(root, ...children) {
  const focused = document.activeElement;
  const effects = [];
  patchChildren(root, children, effects);
  // Moving a node within its list takes the focus from it.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  effects.forEach((effect) => effect());
}

function patchChildren(parent, children, effects) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  const names = identify(wanted);
  const present = [...parent.childNodes];
  const old = new Map(identify(present.map((node) => drawn.get(node) ?? "")).map((name, n) => [name, present[n]]));
  const staying = new Set(names);
  for (const [name, node] of old) if (!staying.has(name)) node.remove();
  let next = parent.firstChild;
  wanted.forEach((child, n) => {
    const node = old.get(names[n]) ?? (child.tag ? document.createElement(child.tag) : new Text());
    if (child.tag) patchElement(node, child, effects);
    else if (node.data !== String(child)) node.data = child;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  });
}

/** By key, or else by kind and by place among the siblings of that kind. */
function identify(children) {
  const counts = new Map();
  return children.map((child) => {
    const name = child.tag ? `${child.tag} ${child.props.key ?? child.kind}` : "";
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return `${counts.get(name)} ${name}`;
  });
}

function patchElement(element, description, effects) {
  const [before, { props }] = [drawn.get(element)?.props ?? {}, description];
  drawn.set(element, description);
  patchChildren(element, description.children, effects); // first, as a select's value needs its options
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "effect") effects.push(() => value?.(element));
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "key" || value === before[name]) continue;
    else if (name.startsWith("on")) element[name] = value ?? null;
    else if (PROPERTIES.has(name)) element[name] = value ?? "";
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

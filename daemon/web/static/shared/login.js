// Logging in and out.

import { rewrite } from "./address.js";
import { post } from "./api.js";
import { h } from "./dom.js";
import { button, field, form } from "./parts.js";
import { attempt, reload, state, update } from "./state.js";

let refusal = "";

async function logIn({ name, password }) {
  try {
    // The whole link may be pasted in place of its token.
    await post("login", { name, password: state.status?.login === "token" ? password.split("token=").at(-1) : password });
    localStorage.setItem("name", name);
    refusal = "";
    update({ loggingIn: false });
  } catch (error) {
    refusal = error.message;
    update({ loggingIn: true });
  }
  reload();
}

/** The link in the file that `watch` names. Its token leaves the address at once. */
export async function logInByLink() {
  const password = new URLSearchParams(location.search).get("token");
  if (!password) return;
  rewrite(location.hash);
  await logIn({ name: localStorage.getItem("name") ?? "", password });
}

export function loginForm(cancel) {
  const byToken = state.status?.login === "token";
  const name = localStorage.getItem("name") ?? "";
  return form(
    { class: "login" },
    logIn,
    h("h2", "Log in"),
    h("p.faint", byToken ? "Open the login file that rerunwatch watch named when it started, or paste the link in it here." : "Give the daemon's password."),
    field("Your name, which is kept with each change", h("input", { name: "name", required: true, maxlength: 200, autocomplete: "username", value: name })),
    field(byToken ? "Token" : "Password", h("input", { name: "password", type: "password", required: true, autocomplete: "current-password" })),
    refusal && h("p.failure", { role: "alert" }, refusal),
    h("div.actions", h("button.primary", "Log in"), cancel && button("Cancel", cancel)),
  );
}

export function loginDialog() {
  function close() {
    refusal = "";
    update({ loggingIn: false });
  }
  const effect = (dialog) => dialog.open || dialog.showModal();
  return state.loggingIn && !state.locked && h("dialog", { "aria-label": "Log in", effect, onclose: close }, loginForm(close));
}

export function account() {
  if (!state.status || state.locked) return null;
  const logOut = () => attempt(() => post("logout"));
  return state.status.user
    ? h("div.account", h("span.faint", state.status.user), button("Log out", logOut))
    : h("div.account", button("Log in", () => update({ loggingIn: true })));
}

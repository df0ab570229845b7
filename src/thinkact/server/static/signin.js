// Asks for a token. It is kept for this tab only.

import { forgetToken, get, keepToken } from "./api.js";
import { dialog, field } from "./controls.js";
import { h } from "./dom.js";

let prompt = null;

export function signIn(then) {
  if (prompt?.isConnected) return;
  forgetToken();
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  async function submit() {
    const token = input.value.trim();
    const refused = new Error("That token was not accepted.");
    if (!/^[!-~]+$/.test(token)) throw refused;
    keepToken(token);
    await get("me").catch((error) => {
      forgetToken();
      throw error.status === 401 ? refused : error;
    });
    then();
  }
  prompt = dialog(
    "Sign in",
    submit,
    h("p.muted", "This server needs a token. Whoever runs it can issue one."),
    field("Token", input),
    h(".actions", h("button.button.primary", "Sign in")),
  );
}

export function signOut() {
  forgetToken();
  location.reload();
}

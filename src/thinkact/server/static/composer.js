// The box in which a question is typed, and the button that sends it or stops the run.

import { attempt, button, form } from "./controls.js";
import { h, icon } from "./dom.js";

export function composer(placeholder, ask, stop) {
  const input = h("textarea", { rows: 1, placeholder, "aria-label": "Question", onkeydown });
  const send = h("button.button.primary", icon("send"), "Send");
  const halt = button("button", () => attempt(node, stop), icon("stop"), "Stop");
  const node = form("composer.stack", submit, h(".card", input, halt, send));

  async function submit() {
    if (!input.value.trim()) return;
    await ask(input.value);
    input.value = "";
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!send.hidden && !send.disabled) node.requestSubmit();
  }

  function setBusy(busy) {
    [send.hidden, halt.hidden] = [busy, !busy];
  }
  setBusy(false);
  return { node, input, setBusy };
}

// Where a run stands: thinking, asking, answered or failed.

import { answerView, evidenceView } from "./answer.js";
import { askCard } from "./ask.js";
import { announce, attempt, button, loading, notice } from "./controls.js";
import { h, nodeCache } from "./dom.js";
import { sentence } from "./format.js";
import { askId } from "./trace.js";

/** Returns a function that gives the current nodes. Those that have not changed are reused. */
export function outcomeView(watch) {
  const { root } = watch;
  const cached = nodeCache();
  const answer = answerView();
  const thought = h("p.thought");
  let announced = root.status;

  return () => {
    const { ended, draft, status } = root;
    if (announced !== (announced = status)) announce(`The run's status is ${status}.`);
    if (thought.textContent !== draft.thought) {
      thought.textContent = draft.thought;
      thought.scrollTop = thought.scrollHeight;
    }
    const text = ended ? (ended.answer ?? "") : draft.text;
    const answered = answer(text, Boolean(ended));
    const calling = root.entries.at(-1)?.calls.some((call) => !call.finished);
    const activity = calling || root.started.kind !== "agent" ? "Working…" : "Thinking…";
    const card = (ask) => askCard(ask, root.id, () => watch.follow());
    return [
      draft.thought && thought,
      !ended && !text && cached("activity", activity, () => loading(activity)),
      watch.open && root.pending.map((ask) => cached(askId(ask), 0, () => card(ask))),
      text && answered,
      ended && cached("evidence", watch.evidence, () => evidenceView(watch.evidence)),
      ended && cached("ending", ended, () => ending(watch)),
      watch.trouble && cached("trouble", watch.trouble, () => notice("unknown", watch.trouble)),
    ];
  };
}

function ending(watch) {
  const { status, reason = "" } = watch.root.ended;
  if (status === "stopped") return notice(status, `Stopped early, because ${reason}.`);
  if (status === "cancelled") return notice(status, `${sentence(reason || "cancelled")}.`);
  if (status !== "failed") return null;
  const retry = button("button", () => attempt(node, () => watch.act("resume")), "Try again");
  const node = h(".stack", notice(status, `The run failed. ${reason}`), h(".actions", retry));
  return node;
}

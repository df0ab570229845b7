// The view of everything that waits for this user's decision.

import { askCard } from "./ask.js";
import { button, empty, runLink } from "./controls.js";
import { fill, h, nodeCache } from "./dom.js";
import { ago, clip, count } from "./format.js";
import { overview } from "./overview.js";

const AT_ONCE = 25;

export async function inboxView({ me, signal }) {
  const list = h(".stack.inbox");
  const cached = nodeCache();
  let shown = AT_ONCE;

  function card({ ask, run }) {
    const question = clip(run.question || run.id, 200);
    const mine = run.user === me.user;
    const origin = h(
      "p.origin",
      h("a.clipped", { href: runLink(run.id) }, question),
      h("span.figure", mine ? ago(ask.at) : `${run.user} · ${ago(ask.at)}`),
    );
    return askCard(ask, run.id, () => {}, origin);
  }

  function showMore() {
    shown += AT_ONCE;
    draw();
  }

  function draw() {
    const { approvals } = overview;
    const rest = approvals.length - shown;
    fill(
      list,
      approvals.slice(0, shown).map((item) => cached(item.ask.id, 0, () => card(item))),
      rest > 0 &&
        cached("more", rest, () => button("button", showMore, `Show more (${count(rest)})`)),
      !approvals.length &&
        empty(
          "inbox",
          "Nothing is waiting",
          "When a run needs an approval or an answer from you, it appears here.",
        ),
    );
  }

  await overview.refresh();
  overview.addEventListener("change", draw, { signal });
  draw();
  const header = h(
    "header",
    h("h1", "Inbox"),
    h("p.muted", "Runs wait here until someone decides."),
  );
  return { title: "Inbox", node: h(".view.narrow", header, list) };
}

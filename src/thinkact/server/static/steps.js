// A run's thoughts, calls and results, in the order in which they came.

import { badge, button, disclosure, runLink } from "./controls.js";
import { fill, h, icon, nodeCache } from "./dom.js";
import { argumentLine, argumentList, longText, visible } from "./exact.js";
import { clip, count, duration, plural, sentence } from "./format.js";
import { callState } from "./trace.js";

const FIRST_SHOWN = 12;
const MORE_SHOWN = 100;
const ICONS = {
  ok: "ok",
  running: "running",
  error: "alert",
  unknown: "alert",
  waiting: "clock",
  queued: "clock",
};

export const labelled = (label, node) => h(".field", h("span.label", label), node);

/** Returns a function that brings the list up to date. Only the latest steps are laid out. */
export function stepsView(trace, traces) {
  const node = h(".steps.stack");
  const cached = nodeCache();
  const calls = new Map();
  let shown = FIRST_SHOWN;

  function callNodes(call) {
    if (!calls.has(call)) calls.set(call, callView(call, trace, traces));
    return calls.get(call)();
  }

  function entryNode(entry) {
    const words = cached(entry.event, 0, () => wordsOf(entry.event));
    if (!words.length && !entry.calls.length) return null;
    return fill(
      cached(entry, 0, () => h(".step.stack")),
      words,
      entry.calls.map(callNodes),
    );
  }

  function earlier() {
    shown += MORE_SHOWN;
    draw();
  }

  function draw() {
    const first = Math.max(0, trace.entries.length - shown);
    const more = () => button("link", earlier, `Show earlier steps (${count(first)})`);
    return fill(
      node,
      first > 0 && cached("more", first, more),
      trace.entries.slice(first).map(entryNode),
    );
  }
  return draw;
}

function callView(call, trace, traces) {
  const { node, summary, redraw } = disclosure("call.card", () => callDetails(call));
  let version;
  let childSteps;
  return () => {
    const state = callState(call, trace);
    if (version !== (version = `${call.seq} ${state}`)) {
      node.className = `call card ${state}`;
      const seconds = call.finished?.seconds;
      const plain = state === "ok" || state === "running";
      fill(
        summary,
        icon(ICONS[state] ?? "barred"),
        h("code", visible(clip(call.tool, 60))),
        h("code.muted.clipped", argumentLine((call.started ?? call).args)),
        plain ? h("span.unseen", state) : badge(state),
        call.finished?.cached
          ? h("span.figure", "cached")
          : seconds && h("span.figure", duration(seconds)),
        icon("chevron"),
      );
      redraw();
    }
    const child = traces.get(call.started?.child);
    return [node, child && (childSteps ??= stepsView(child, traces))()];
  };
}

export function callDetails(call) {
  const { started, finished } = call;
  const facts = [
    started?.approved_by && `Approved by ${started.approved_by}.`,
    finished?.untrusted && "This result is untrusted text.",
    finished?.shown?.length < finished?.output.length &&
      `The model saw ${count(finished.shown.length)} of ${plural(finished.output.length, "character")}.`,
  ].filter(Boolean);
  return [
    labelled("Arguments", argumentList((started ?? call).args)),
    finished && labelled("Result", longText(finished.output || "(empty)")),
    facts.length > 0 && h("p.note", facts.join(" ")),
    started?.child && h("a.link", { href: runLink(started.child) }, "Open the child run"),
  ];
}

function wordsOf(event) {
  const thoughts = [event.reasoning, event.thought].filter((text) => text?.trim());
  const note = noteOf(event);
  return [
    ...thoughts.map((text) => h("p.thought", clip(text.trim(), 20_000))),
    ...(note ? [h("p.note", note)] : []),
  ];
}

/** What the runtime or a person did, in words. */
export function noteOf(event) {
  switch (event.type) {
    case "ModelReplied":
      return event.fault && `That reply could not be used. ${event.fault}`;
    case "Noted":
      return `The model was told: ${event.text}`;
    case "Compacted":
      return "The history was shortened to fit the model's context.";
    case "NodeFinished":
      return ["Node ", h("code", event.node), ` finished in ${duration(event.seconds)}`];
    case "Forked": {
      if (!event.source) return "It began with earlier turns that the client sent.";
      const source = h("a", { href: runLink(event.source) }, "another run");
      return ["Forked from ", source, event.step ? ` after step ${event.step}` : " at its start"];
    }
    case "Decided": {
      const verb = { approve: "approved", deny: "denied", happened: "answered" }[event.verdict];
      return `${sentence(verb)} by ${event.by}${event.reason ? `: ${event.reason}` : ""}`;
    }
  }
  return null;
}

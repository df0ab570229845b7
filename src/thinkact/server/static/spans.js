// Lays a run and its child runs out in time.

import { callState } from "./trace.js";

/** One `{key, trace, depth, from, to}` for each step, node and call, with its `entry` or `call`. */
export function spansOf(trace, traces, now, depth = 0, placed = new Set()) {
  const spans = [];
  const addChild = (child, below) => {
    if (!child?.started || placed.has(child)) return;
    placed.add(child);
    for (const span of spansOf(child, traces, now, below, placed)) spans.push(span);
  };
  const groups = [];
  const group = (from) => groups.push({ from, spans: spans.splice(0) });

  for (const entry of trace.entries) {
    const { event } = entry;
    const from = event.at - (event.seconds ?? 0);
    if (event.seconds !== undefined || event.type === "Compacted") {
      spans.push({ key: entry, entry, trace, depth, from, to: event.at });
    }
    for (const call of entry.calls) {
      const state = callState(call, trace);
      const to = call.finished?.at ?? (state === "running" ? now : trace.at);
      const began = call.started?.at ?? to;
      spans.push({ key: call, call, state, trace, depth: depth + Boolean(entry.step), from: began, to });
      addChild(traces.get(call.started?.child), spans.at(-1).depth + 1);
    }
    group(from);
  }
  // An agent or a graph that serves as a node has no call to stand under.
  for (const child of traces.values()) {
    if (child.started?.parent !== trace.id || placed.has(child)) continue;
    addChild(child, depth + 1);
    group(child.started.at);
  }
  if (trace.started.kind === "graph") groups.sort((a, b) => a.from - b.from);
  return groups.flatMap((each) => each.spans);
}

/** Seconds into the run at a given time. Waits for a person are left out: they can last days. */
export function clockOf({ started, pauses }) {
  return (at) => {
    const rested = pauses.reduce((sum, { from, to }) => sum + Math.max(0, Math.min(at, to) - from), 0);
    return Math.max(0, at - started.at - rested);
  };
}

/** A round interval that cuts `length` into at most four parts. */
export function tickOf(length) {
  const power = 10 ** Math.floor(Math.log10(length / 4));
  return Math.max(0.001, [1, 2, 5, 10].find((factor) => factor * power >= length / 4) * power);
}

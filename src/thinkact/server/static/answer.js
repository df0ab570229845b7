// An answer as Markdown, and what backs it.

import { parse, post } from "./api.js";
import { notice } from "./controls.js";
import { fill, h } from "./dom.js";
import { asText, longText } from "./exact.js";
import { clip } from "./format.js";

const LONGEST = 50_000;
const PAUSE_MS = 500;

/** Text shows at once, and turns into Markdown as the server renders its finished paragraphs. */
export function answerView() {
  const node = h(".answer");
  let wanted = { text: "", settled: "" };
  let rendered = { text: "", nodes: [] };
  let tried = "";
  let busy = false;

  function draw() {
    if (!wanted.text.startsWith(rendered.text)) [rendered, tried] = [{ text: "", nodes: [] }, ""];
    const rest = wanted.text.slice(rendered.text.length).trimStart();
    node.hidden = !wanted.text;
    fill(
      node,
      rendered.nodes,
      rest && (rest.length > LONGEST ? longText(rest) : h("p.plain", rest)),
    );
    if (!busy && wanted.settled !== tried) render();
  }

  async function render() {
    const text = (tried = wanted.settled);
    if (!text) return;
    const data = indented(text);
    if (data) {
      rendered = { text, nodes: [longText(data)] };
      return draw();
    }
    if (text.length > LONGEST) return;
    busy = true;
    try {
      // The page's only markup from outside. The server escapes HTML and leaves out images.
      const template = h("template");
      template.innerHTML = (await post("markdown", { text })).html;
      rendered = { text, nodes: [...template.content.children] };
    } catch {
      // The plain text is still there to read.
    }
    draw();
    if (wanted.settled !== wanted.text) await new Promise((done) => setTimeout(done, PAUSE_MS));
    busy = false;
    draw();
  }

  return (text, whole) => {
    const settled = whole ? text : text.slice(0, Math.max(0, text.lastIndexOf("\n\n")));
    if (text !== wanted.text || settled !== wanted.settled || !text) {
      wanted = { text, settled };
      draw();
    }
    return node;
  };
}

/** A typed answer, or a graph's state, is JSON and not Markdown. */
function indented(text) {
  try {
    return /^[{[]/.test(text) && asText(parse(text));
  } catch {
    return false;
  }
}

export function evidenceView(evidence) {
  const unsupported = new Set(evidence.filter((claim) => !claim.supported).map(({ text }) => text));
  const sources = new Map();
  for (const claim of evidence.filter(({ tool }) => tool)) {
    const name = claim.source || claim.tool;
    sources.set(name, (sources.get(name) ?? new Map()).set(claim.text, claim.excerpt));
  }
  if (!unsupported.size && !sources.size) return null;
  const quote = (text, title) => h("span.chip", { title }, clip(text, 60));
  const rows = [...sources].map(([name, claims]) =>
    h(
      "li.chips",
      sourceName(name),
      [...claims].map((claim) => quote(...claim)),
    ),
  );
  const doubts = h(
    ".chips",
    "Not found in any result:",
    [...unsupported].map((text) => quote(text)),
  );
  return h(
    ".stack",
    sources.size > 0 && h(".field", h("h3.label", "Sources"), h("ul.sources", rows)),
    unsupported.size > 0 && notice("unknown", doubts),
  );
}

function sourceName(name) {
  if (!/^https?:\/\//i.test(name)) return h("span", name);
  const attributes = { href: name, target: "_blank", rel: "noopener noreferrer" };
  return h("a.clipped", attributes, name.replace(/^https?:\/\//i, ""));
}

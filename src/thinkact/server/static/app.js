// Shows the view that the address names, and keeps the side bar current.

import { get, hasToken, server } from "./api.js";
import { button, conversationLink, empty, loading, runLink } from "./controls.js";
import { conversationView, newConversation } from "./conversation.js";
import { fill, h, nodeCache } from "./dom.js";
import { clip } from "./format.js";
import { inboxView } from "./inbox.js";
import { overview } from "./overview.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { signIn, signOut } from "./signin.js";

/** Each takes `{me, id, parameters, signal}`, and gives `{title, node, focus}`. */
const VIEWS = new Map([
  ["", newConversation],
  ["conversations/ID", conversationView],
  ["inbox", inboxView],
  ["runs", runsView],
  ["runs/ID", runView],
]);

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
const cached = nodeCache();
let me = null;
let leaving = new AbortController();

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const slow = setTimeout(() => signal.aborted || fill(main, h(".empty", loading())), 200);
  const view = await open(signal).catch(failure);
  clearTimeout(slow);
  if (signal.aborted) return;
  document.title = `${view.title} · thinkact`;
  fill(main, view.node);
  scrollTo(0, 0);
  // On a phone, focus in a field would bring up the keyboard over the answer.
  ((matchMedia("(pointer: fine)").matches && view.focus) || main).focus({ preventScroll: true });
  drawSide();
}

async function open(signal) {
  if (!me) {
    me = await get("me");
    drawAccount();
    overview.poll();
  }
  const [, place, id, search] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)(.*)/s);
  const view = VIEWS.get(id ? `${place}/ID` : place);
  if (!view) throw Object.assign(new Error("There is nothing at this address."), { status: 404 });
  return view({ me, id: decodeURIComponent(id), parameters: new URLSearchParams(search), signal });
}

function failure({ status, message }) {
  const [title, action] = {
    401: ["Signed out", button("button", askForToken, "Sign in")],
    404: ["Not found", h("a.button", { href: "#/runs" }, "See all runs")],
  }[status] ?? ["That did not load", button("button", show, "Try again")];
  return {
    title,
    node: empty("alert", title, status === 401 ? "A token is needed." : message, action),
  };
}

function askForToken() {
  signIn(() => {
    me = null;
    show();
  });
}

function drawAccount() {
  const { name, model } = me.agent;
  const user = hasToken() && [
    h("span.clipped", `Signed in as ${me.user}`),
    button("link", signOut, "Sign out"),
  ];
  fill(
    byId("account"),
    h("span.clipped", { title: model }, model ? `Model: ${model}` : name),
    user,
  );
}

function drawSide() {
  byId("waiting").textContent = overview.approvals.length || "";
  // Runs come newest first: a conversation takes its latest status and its earliest question.
  const recent = new Map();
  for (const run of overview.runs) {
    const href = run.conversation ? conversationLink(run.conversation) : runLink(run.id);
    recent.set(href, {
      status: run.status,
      ...recent.get(href),
      text: clip(run.question || run.id, 80),
    });
  }
  const links = [...recent].map(([href, { status, text }]) =>
    cached(href, status + text, () => {
      const marked = ["running", "waiting", "failed"].includes(status);
      const dot = marked && h(`span.dot.${status}`, { role: "img", "aria-label": status });
      return h("a", { href }, h("span.clipped", text), dot);
    }),
  );
  fill(
    byId("recent"),
    links.length > 0 && cached("label", 0, () => h("h2.label", "Recent")),
    links,
  );
  const here = location.hash.split("?")[0] || "#/";
  for (const link of document.querySelectorAll(".side nav a")) {
    link.ariaCurrent = link.getAttribute("href") === here ? "page" : null;
  }
}

server.addEventListener("unauthorized", askForToken);
overview.addEventListener("change", drawSide);
byId("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
show();

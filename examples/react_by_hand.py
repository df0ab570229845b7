"""ReAct by hand: a node that reasons, a node that acts, and an edge that chooses between them.

python examples/react_by_hand.py ["QUESTION"]       THINKACT_MODEL chooses the model.
"""

import json
import operator
import sys
from dataclasses import asdict, dataclass
from typing import Literal

from thinkact import END, Graph, NodeContext, Policy, ToolError
from thinkact.tools.wikipedia import wikipedia

MOST_LOOKUPS = 3
FIRST = """\
Question: {question}

Choose a Wikipedia article that would answer it. The query is only the name of the subject."""
NEXT = """\
{notes}

Question: {question}

Answer the question from the text above, in one or two plain sentences."""
OR_LOOK_AGAIN = """
Only if the text does not say, reply with \
{"tool_name": "wikipedia", "tool_args": {"query": "ANOTHER SUBJECT"}}"""


@dataclass
class Query:
    query: str


@dataclass
class Action:
    tool_name: Literal["wikipedia"]
    tool_args: Query


async def reason(state, ctx: NodeContext):
    """Ask the model for {"tool_name", "tool_args"} or a plain answer."""
    if not state["observations"]:  # left to itself, a small model answers from memory
        return {"action": asdict(await ctx.ask(FIRST.format(**state), output=Action))}
    prompt = NEXT.format(notes="\n\n".join(state["observations"]), **state)
    if len(state["actions"]) < MOST_LOOKUPS:
        reply = await ctx.ask(prompt + OR_LOOK_AGAIN)
        if "tool_name" not in reply:
            return {"action": None, "answer": reply}
        if (action := action_in(reply)) and action not in state["actions"]:
            return {"action": action}
    return {"action": None, "answer": await ctx.ask(prompt)}


def action_in(reply):
    try:
        found, _ = json.JSONDecoder().raw_decode(reply, reply.index("{"))
        return {"tool_name": str(found["tool_name"]), "tool_args": dict(found["tool_args"])}
    except (ValueError, KeyError, TypeError):
        return None


async def act(state, ctx: NodeContext):
    """Call the tool through the policy, which lets only a researcher use it."""
    action = state["action"]
    try:
        observation = await ctx.call(action["tool_name"], action["tool_args"], user="agent_123")
    except ToolError as error:
        observation = f"The look-up failed: {error}"
    return {"actions": [action], "observations": [observation]}


graph = Graph(
    entry="reason",
    reducers={"actions": operator.add, "observations": operator.add},
    tools=[wikipedia().with_options(role="researcher")],
    policy=Policy(users={"agent_123": ["researcher"]}),
)
graph.add_node("reason", reason)
graph.add_node("act", act)
graph.add_conditional_edge("reason", lambda state: "act" if state["action"] else END)
graph.add_edge("act", "reason")

if __name__ == "__main__":
    question = " ".join(sys.argv[1:]) or "What is Zephyrhills known for?"
    result = graph.run_sync({"question": question, "actions": [], "observations": []})
    print("Status:", result.status)
    print("Final state:", json.dumps(result.state, indent=2, ensure_ascii=False))

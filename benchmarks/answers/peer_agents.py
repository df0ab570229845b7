"""LangGraph's and smolagents' agents. Runs in the peer's environment, without thinkact.

It reads its settings and then questions, as JSON lines. For each it writes searches (and reads
their results), a line for each step, and last a line with a `status`.
"""

import json
import sys
import threading

SAMPLING = {"temperature": 0, "max_tokens": 1024}
channel, sys.stdout = sys.stdout, sys.stderr
turn = threading.Lock()


def send(**message):
    print(json.dumps(message), file=channel, flush=True)


def search(query: str) -> str:
    with turn:  # the calls of one step run in threads
        send(query=query)
        return json.loads(sys.stdin.readline())


def langgraph(settings):
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call
    from langchain.tools import tool
    from langchain_openai import ChatOpenAI

    searching = tool("search_documents", description=settings["description"])(search)

    # Left free to answer in text, the model only ever writes another call.
    @tool(return_direct=True)
    def final_answer(answer: str) -> str:
        """Give the final answer: only the short answer, not a sentence."""
        return answer

    @wrap_model_call
    def guided(request, handler):
        """The first step must search and the last must answer, as under thinkact."""
        step = 1 + sum(message.type == "ai" for message in request.messages)
        tools = [searching] * (step < settings["steps"]) + [final_answer] * (step > 1)
        response = handler(request.override(tools=tools, tool_choice="required"))
        reply = response.result[0]
        usage = reply.usage_metadata
        fault = not reply.tool_calls
        send(tokens=[usage["input_tokens"], usage["output_tokens"]], fault=fault)
        return response

    agent = create_agent(
        ChatOpenAI(
            model="local",
            base_url=settings["url"],
            api_key=settings["key"],
            max_retries=0,
            **SAMPLING,
        ),
        [searching, final_answer],
        system_prompt=settings["instructions"],
        middleware=[guided],
    )
    config = {"recursion_limit": 2 * settings["steps"] + 2}
    return lambda text: agent.invoke({"messages": [("user", text)]}, config)["messages"][-1].text


def smolagents(settings):
    from rich.console import Console
    from smolagents import AgentLogger, LogLevel, OpenAIModel, Tool, ToolCallingAgent

    class Search(Tool):
        name, description, output_type = "search_documents", settings["description"], "string"
        inputs = {"query": {"type": "string", "description": "What to search for."}}

        def forward(self, query):
            return search(query)

    def count(step):
        usage = step.token_usage
        tokens = [usage.input_tokens, usage.output_tokens] if usage else [0, 0]
        kind = type(step.error).__name__
        send(tokens=tokens, fault=kind in ("AgentParsingError", "AgentToolCallError"))

    client = {"api_base": settings["url"], "api_key": settings["key"]}
    agent = ToolCallingAgent(
        [Search()],
        OpenAIModel("local", client_kwargs={"max_retries": 0}, **client, **SAMPLING),
        instructions=settings["instructions"],
        max_steps=settings["steps"] - 1,  # it then takes one more, to answer
        step_callbacks=[count],
        logger=AgentLogger(LogLevel.OFF, Console(quiet=True)),
    )
    return lambda text: str(agent.run(text))


def main():
    from openai import APIConnectionError, AuthenticationError

    settings = json.loads(sys.stdin.readline())
    ask = {"langgraph": langgraph, "smolagents": smolagents}[settings["peer"]](settings)
    send(ready=True)
    while line := sys.stdin.readline():
        try:
            send(status="answered", answer=ask(json.loads(line)))
        except Exception as error:
            # A server that cannot be reached is no fault of the peer's, and must not be scored.
            unreachable = APIConnectionError | AuthenticationError
            if isinstance(error, unreachable) or isinstance(error.__cause__, unreachable):
                raise
            send(status="failed", reason=f"{type(error).__name__}: {error}"[:500])


if __name__ == "__main__":
    main()

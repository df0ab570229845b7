"""OpenAI Agents SDK over Chat Completions. Variant: aiohttp."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
)

from ._common import Config, Run, add, main, on_text, openai_client


@asynccontextmanager
async def build(config: Config) -> AsyncIterator[Run]:
    async with openai_client(config) as client:
        model = OpenAIChatCompletionsModel(config.model, client)
        agent = Agent(name="bench", model=model, tools=[function_tool(add)])
        shared = {"max_turns": config.max_turns, "run_config": RunConfig(tracing_disabled=True)}

        async def run(prompt: str, session: str) -> str:
            store = SQLiteSession(session, config.db) if config.db else None
            try:
                if not config.stream:
                    return (await Runner.run(agent, prompt, session=store, **shared)).final_output
                result = Runner.run_streamed(agent, prompt, session=store, **shared)
                async for event in result.stream_events():
                    raw = event.type == "raw_response_event"
                    if raw and event.data.type == "response.output_text.delta":
                        on_text(event.data.delta)
                return result.final_output
            finally:
                if store:
                    store.close()

        yield run


if __name__ == "__main__":
    main(build)

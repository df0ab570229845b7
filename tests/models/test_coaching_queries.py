"""A small model writes a query in a prompt of its own, and the call gets exactly that query."""

import json
import sqlite3

from thinkact import Agent, Model, Reply, Usage, tool
from thinkact.models.coaching.queries import QUERYING
from thinkact.models.coaching.step import coach

QUERY = "SELECT count(*) FROM boat WHERE title = 'The \"Gull\"'"


class Obedient(Model):
    """Takes the first choice, and gives arguments just as their schema fixes them."""

    protocol = "text"

    async def generate(self, request, emit):
        return await coach(request, emit, self.complete, None)

    async def complete(self, prompt, write):
        if prompt.schema:
            text = json.dumps([{"sql": prompt.schema["items"]["properties"]["sql"]["const"]}])
        elif prompt.system == QUERYING.system and "Query:" in prompt.begun:
            assert "Table boat" in prompt.setting
            text = QUERY
        else:
            text = prompt.choices[0] if prompt.choices else "nothing."
        write(text)
        return Reply(text, usage=Usage(10, 1))


@tool(effect="read")
def run_query(sql: str) -> str:
    """Run a query."""
    return "None."


async def test_the_call_has_the_query_that_was_written_apart():
    agent = Agent(Obedient(), tools=[run_query], instructions="Table boat")
    assert (await agent.run("How many are there?")).calls[0].call.args == {"sql": QUERY}


def test_every_example_is_valid_sql():
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE member (id, name, town)")
    db.execute("CREATE TABLE boat (id, owner_id, title, type, built, fee)")
    for reply in QUERYING.examples[1::2]:
        assert len(db.execute(reply.text.partition("Query: ")[2]).description) == 1

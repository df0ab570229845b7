"""What coaching guarantees whatever the model says, shown with a model that is told what to say."""

import json
import re
from typing import Literal

import pytest

from thinkact import Agent, Model, Policy, Reply, Rule, Tool, ToolError, Usage, tool
from thinkact.events import Discard, TextDelta
from thinkact.models.coaching.kinds import kind_of
from thinkact.models.coaching.step import coach


class Puppet(Model):
    """Goes on from each lead with the next of its replies for that lead, and repeats the last.

    Where the grammar would not allow that, it takes the first choice or writes "so."
    Unless it is told otherwise, it decides on the change that it proposed.
    """

    protocol = "text"

    def __init__(self, **replies):
        replies = {"Language": ["English"], "To_do": ["nothing."], "Tool": ["none"]} | replies
        replies = {"Condition": ["none"]} | replies
        self.replies = {lead.replace("_", " "): [*texts] for lead, texts in replies.items()}
        self.prompts, self.said = [], {}

    async def generate(self, request, emit):
        return await coach(request, emit, self.complete, None)

    async def complete(self, prompt, write):
        self.prompts.append(prompt)
        last = prompt.begun.rpartition("\n")[2]
        leads = {"Decision": [f"call {self.said.get('Tool: ')}"]} | self.replies
        leads = {"Arguments of": [self.said.get("Arguments: ")]} | leads  # before "Arguments"
        replies = next((r for lead, r in leads.items() if last.startswith(lead)), ["so."])
        text = replies.pop(0) if len(replies) > 1 else replies[0]
        if prompt.choices and text not in prompt.choices:
            text = prompt.choices[0]
        self.said[last] = text
        text = json.dumps(text) if prompt.schema else text
        if prompt.line and not re.fullmatch(prompt.line, text):
            text = "so."
        write(text)
        return Reply(text, usage=Usage(10, 1))


@tool(effect="read")
def get_order(order_id: str) -> dict:
    """Get an order."""
    return {"order_id": order_id, "total": 81.5, "courier_id": "K-7"}


@tool(effect="read")
def get_courier(courier_id: str) -> str:
    """Get a courier's name."""
    return "Per Holm"


@tool(effect="write")
def refund(order_id: str, euros: float) -> str:
    """Refund an amount."""
    return "Refunded."


@tool(effect="read")
def pods(service: str) -> str:
    """List a service's pods."""
    if service != "mailer":
        raise ToolError(f"Unknown service {service!r}. There are: search, mailer.")
    return "mailer-1 Running"


async def run(model, *turns, tools=(get_order, get_courier, refund, "calculate")):
    agent = Agent(model, tools=tools, policy=Policy(rules=[Rule("allow")]))
    for turn in turns:
        result = await agent.run(turn, conversation="c")
    return result, [(made.call.tool, *made.call.args.values()) for made in result.calls]


def ordered(*tools, **replies):
    return Puppet(The_user_wants=["an action"], Tool=tools, **replies)


def reading_a_17(*tools, **replies):
    return Puppet(
        **{"Tool": ["get_order", *tools], "Arguments": [[{"order_id": "A-17"}]]} | replies
    )


def refunds(*amounts):
    return [[{"order_id": "A-17", "euros": amount}] for amount in amounts]


async def test_an_invented_amount_is_looked_up_before_the_write():
    invented, real = refunds(100, 81.5)
    model = Puppet(
        The_user_wants=["an action"],
        Tool=["refund", "get_order", "refund"],
        Arguments=[invented, [{"order_id": "A-17"}], real],
    )
    result, calls = await run(model, "Refund A-17 in full.")
    assert calls == [("get_order", "A-17"), ("refund", "A-17", 81.5)]
    assert all(event.thought for event in result.events if hasattr(event, "thought"))


@pytest.mark.parametrize("expression", ["100", "100 * 1", "total * 2", "187.35 * 36"])
async def test_the_calculator_does_not_turn_an_invented_figure_into_a_result(expression):
    model = Puppet(Tool=["calculate"], Arguments=[[{"expression": expression}]])
    assert (await run(model, "What did it cost?", tools=["calculate"]))[1] == []


@pytest.mark.parametrize(
    ("amount", "sum_", "made"),
    [
        (8.15, "81.5 * 10 / 100", True),
        (8.25, "81.5 * 10 / 100", False),
        (8.25, "8.25", False),
        (10, "", False),
        (0.1, "", False),
    ],
)
async def test_an_amount_from_the_models_head_must_follow_from_a_sum(amount, sum_, made):
    model = ordered(
        *("get_order", "refund", "none"),
        Arguments=[[{"order_id": "A-17"}], *refunds(81.5)],
        Arguments_of=refunds(amount),
        The_sum=[sum_],
    )
    _, calls = await run(model, "Refund 10% of A-17.", tools=[get_order, refund])
    assert calls == [("get_order", "A-17"), *[("refund", "A-17", amount)] * made]


@pytest.mark.parametrize("declared", [True, False])
async def test_a_question_never_leads_to_a_write(declared):
    write = refund if declared else Tool(refund.function)
    model = Puppet(It=["changes something"], Tool=["none"])
    assert (await run(model, "Could A-17 get 5 euros back?", tools=[write]))[1] == []
    assert not any("refund" in prompt.choices for prompt in model.prompts)


@pytest.mark.parametrize(
    ("description", "is_offered"),
    [
        ("Verify a case's details.", True),
        ("Find a case and delete it.", False),
        ("Check out a book.", False),
        ("Return a book.", False),
        ("Check a guest in.", False),
    ],
)
async def test_a_plain_verb_of_reading_settles_an_undeclared_effect(description, is_offered):
    model = Puppet(It=["changes something"], Tool=["case"])
    _, calls = await run(
        model, "How is it?", tools=[Tool(lambda: "Open.", name="case", description=description)]
    )
    assert bool(calls) == is_offered


async def test_the_user_is_asked_for_what_is_lacking_and_the_reply_completes_the_order():
    model = Puppet(
        The_user_wants=["an action", "information", "an action"],
        Tool=["refund", "none", "refund"],
        Arguments=refunds("?", 45),
        Answer=["How much?", "Done."],
    )
    _, calls = await run(model, "Refund A-17.", "45 euros", tools=[refund])
    assert calls == [("refund", "A-17", 45)]


@pytest.mark.parametrize(
    ("decision", "answer", "made"),
    [
        ("call refund", "I did it.", [("refund", "A-17", 45)]),
        ("call close", "I did it.", [("close",)]),
        ("ask the user", "Which one?", []),
        ("no call", "It was not late.", []),
    ],
)
async def test_a_write_is_decided_by_reasoning_that_does_not_see_the_proposal(
    decision, answer, made
):
    model = ordered(
        "refund",
        Arguments=refunds(45),
        Decision=[decision],
        It_helps=["yes", "no"],
        Answer=[" did it."],
        My_question=["Which one?"],
        My_reply=["It was not late."],
    )
    tools = [refund, Tool(lambda: "Closed.", name="close", effect="write")]
    result, calls = await run(model, "If A-17 was late, settle it with 45.", tools=tools)
    assert (result.answer, calls) == (answer, made)
    reasoned = [prompt for prompt in model.prompts if prompt.reasoning]
    assert reasoned and not any("To do" in p.begun + p.messages[0].text for p in reasoned)


@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        (["It costs 777.", "It costs too much."], "It costs too much."),
        (["It costs 777."], "Nothing has been changed."),
    ],
)
async def test_a_reply_in_place_of_a_write_states_no_unseen_figure(replies, answer):
    model = ordered("refund", Arguments=refunds(45), Decision=["no call"], My_reply=replies)
    result, calls = await run(model, "If A-17 was late, refund 45.", tools=[refund])
    assert (result.answer, calls) == (answer, [])


async def test_a_model_that_keeps_to_an_unseen_figure_is_not_heard():
    result, _ = await run(reading_a_17("none", Answer=["It weighs 777."]), "What does A-17 weigh?")
    assert result.answer == "I could not find it out."


async def test_the_users_identifier_is_tried_in_a_read_before_a_write():
    model = ordered("refund", Arguments=refunds(45), Found=["It is there."])
    _, calls = await run(model, "Refund 45 on A-17.", tools=[get_order, refund])
    assert calls == [("get_order", "A-17"), ("refund", "A-17", 45)]


@pytest.mark.parametrize("given", ["Minibar", "B-12"])
async def test_a_write_gets_the_identifier_that_results_give_under_its_arguments_name(given):
    rows = [
        {"charge": "ch_71", "item": "Minibar", "bill": "B-12"},
        {"charge": "ch_72", "item": "Spa", "bill": "B-13"},
    ]
    tools = [
        Tool(lambda: rows, name="extras", description="List the charges.", effect="read"),
        Tool(lambda charge: "Gone.", name="waive", effect="write"),
        Tool(lambda bill: "Paid.", name="pay", effect="write"),
    ]
    model = ordered("waive", "extras", "waive", Arguments=[[{"charge": given}]])
    _, calls = await run(model, "Take the minibar off.", tools=tools)
    assert calls == [("extras",), ("waive", "ch_71")]


@tool(effect="read")
def profile(username: str) -> str:
    """Get a colleague's team."""
    raise ToolError(f"No user is called {username}.")


@pytest.mark.parametrize(("asked", "more"), [("Who has A-17?", 1), ("Who is username A-17?", 0)])
async def test_an_identifier_that_one_tool_does_not_know_is_given_to_another(asked, more):
    model = Puppet(Tool=["profile", "get_order"], Arguments=[[{"username": "A-17"}]])
    _, calls = await run(model, asked, tools=[profile, get_order])
    assert calls == [("profile", "A-17"), *[("get_order", "A-17")] * more]
    assert ("No user" in model.prompts[-1].messages[0].text) != more


async def test_the_digits_of_an_identifier_stand_for_all_of_it():
    model = Puppet(Tool=["get_order"], Arguments=[[{"order_id": "17"}]])
    assert (await run(model, "How is A-17?", tools=[get_order]))[1] == [("get_order", "A-17")]


@pytest.mark.parametrize(("name", "made"), [("John Doe", False), ("Ina Roe", True)])
async def test_a_name_that_nobody_gave_is_not_looked_up(name, made):
    model = Puppet(Tool=["leave", "none"], Arguments=[[{"who": name}]])
    tools = [Tool(lambda who: "13 days", name="leave", effect="read")]
    assert bool((await run(model, "How much leave has Ms Roe?", tools=tools))[1]) == made


@pytest.mark.parametrize(("helps", "calls"), [("yes", [("get_order", "A-17")]), ("no", [])])
async def test_an_only_tool_is_called_if_it_gives_what_is_needed(helps, calls):
    model = reading_a_17(It_helps=[helps])
    assert (await run(model, "Is A-17 edible?", tools=[get_order]))[1] == calls


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("ERROR: the queue is closed", True),
        ({"error": "order_not_found"}, True),
        ({"ok": False, "error": {"code": 404}}, True),
        ("Order A-17 not found.", True),
        ("No such order: A-17", True),
        ({"error": None, "total": 3}, False),
        ({"error": "", "total": 3}, False),
        ({"order": "A-17", "error": "card declined"}, False),
        ("Error: disk full\nError: disk full", False),
        ("unknown", False),
    ],
)
async def test_an_error_that_a_tool_returns_is_a_failure(result, failed):
    model = reading_a_17()
    tools = [Tool(lambda order_id: result, name="get_order", effect="read")]
    await run(model, "How is order A-17?", tools=tools)
    assert ('(order_id="A-17") failed' in model.prompts[-1].messages[0].text) == failed


async def test_a_failed_read_is_tried_again_with_what_a_list_calls_the_thing():
    def hours(login: str) -> str:
        if login != "iroe":
            raise ToolError("No such login.")
        return "Twelve."

    tools = [
        Tool(hours, effect="read"),
        Tool(lambda: {"iroe": "Ina Roe", "pholm": "Per Holm"}, name="team", effect="read"),
    ]
    model = Puppet(
        Tool=["hours", "team", "none"],
        To_do=["look.", "look.", "nothing."],
        Arguments=[[{"login": "Ina"}], [{"login": "iroe"}]],
    )
    calls = (await run(model, "How many hours has Ina?", tools=tools))[1]
    assert calls == [("hours", "Ina"), ("team",), ("hours", "iroe")]


async def test_a_list_is_read_when_no_tool_knows_the_users_identifier():
    tools = [pods, Tool(lambda: "mailer runs on mx-02", name="services", effect="read")]
    model = Puppet(
        Tool=["pods", "services"], Arguments=[[{"service": n}] for n in ("mx-02", "mailer")]
    )
    calls = (await run(model, "What is running on mx-02?", tools=tools))[1]
    assert calls == [("pods", "mx-02"), ("services",), ("pods", "mailer")]


async def test_an_identifier_is_tried_again_as_a_list_spells_it():
    def items(word: str = ""):
        return [sku for sku in ("GL-220", "GL-22") if word in sku]

    model = Puppet(Tool=["items"], Arguments=[[{"word": "gl220"}]])
    calls = (await run(model, "Have we gl220?", tools=[Tool(items, effect="read")]))[1]
    assert calls == [("items", "gl220"), ("items",), ("items", "GL-220")]


async def test_a_tool_that_takes_an_identifier_is_tried_before_a_list():
    tools = [profile, Tool(lambda: "None is open.", name="orders", effect="read"), get_order]
    model = Puppet(Tool=["profile", "orders"], Arguments=[[{"username": "A-17"}]])
    calls = (await run(model, "Who has A-17?", tools=tools))[1]
    assert calls[:2] == [("profile", "A-17"), ("get_order", "A-17")]


@pytest.mark.parametrize(
    ("order", "made"),
    [("Set the price of A-17.", False), ("Set the price of A-17 to its total.", True)],
)
async def test_an_order_to_set_a_value_must_say_which(order, made):
    @tool(effect="write")
    def price(order_id: str, euros: float) -> str:
        """Set an order's price."""
        return "Done."

    model = ordered(
        "get_order", "price", "none", Arguments=[[{"order_id": "A-17"}], *refunds(81.5)]
    )
    calls = (await run(model, order, tools=[get_order, price]))[1]
    assert (("price", "A-17", 81.5) in calls) == made


@pytest.mark.parametrize("today", ["Today is Monday 2025-11-03.", "Current date: 3 November 2025"])
@pytest.mark.parametrize(
    ("day", "told"),
    [
        ("tomorrow", "Tomorrow is Tuesday, 2025-11-04."),
        ("yesterday", "Yesterday was Sunday, 2025-11-02."),
        ("on Friday", "Last Friday was 2025-10-31, and the next is 2025-11-07."),
    ],
)
async def test_the_model_is_told_the_date_of_a_day_that_the_request_names(today, day, told):
    model = reading_a_17()
    await Agent(model, tools=[get_order], instructions=today).run(f"Was A-17 due {day}?")
    assert model.prompts[-1].messages[0].text.startswith(f"Today is Monday, 2025-11-03. {told}\n")


@pytest.mark.parametrize(("factor", "made"), [("* 15", False), ("* 12", True), ("/ 15", True)])
async def test_a_sum_takes_no_made_up_rate(factor, made):
    arguments = [[{"order_id": "A-17"}], [{"expression": f"81.5 {factor}"}]]
    model = reading_a_17("calculate", "none", To_do=["work."], Arguments=arguments)
    calls = (await run(model, "What does A-17 come to?"))[1]
    assert (("calculate", f"81.5 {factor}") in calls) == made


@pytest.mark.parametrize(("when", "made"), [("tomorrow", False), ("tomorrow at ten", True)])
async def test_a_day_does_not_give_a_time(when, made):
    tools = [Tool(lambda time: "Booked.", name="book", effect="write")]
    model = ordered("book", "none", Arguments=[[{"time": "10:00"}]])
    assert bool((await run(model, f"Book the crane for {when}.", tools=tools))[1]) == made


@pytest.mark.parametrize(
    ("words", "value", "kept"),
    [
        ("until 22:00", 22, True),
        ("in the last week", 7, True),
        ("with no fee", 0, True),
        ("in the last week", 10, False),
        ("so far", 7, False),
    ],
)
async def test_a_filter_is_kept_if_the_user_gave_it_in_other_words(words, value, kept):
    def lifts(bound: int = 99):
        return "Heron"

    model = Puppet(Tool=["lifts"], Arguments=[[{"bound": value}]])
    result, _ = await run(
        model, f"Which lifts are there {words}?", tools=[Tool(lifts, effect="read")]
    )
    assert result.calls[0].call.args == ({"bound": value} if kept else {})


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ("Your message here", False),
        ("", False),
        ("Crane booked", True),
        ("A long verse. " * 5, True),
    ],
)
async def test_a_short_message_must_draw_on_what_was_said(body, sent):
    tools = [Tool(lambda body: "Sent.", name="send", effect="write")]
    model = ordered("send", "none", Arguments=[[{"body": body}]])
    assert bool((await run(model, "Write to Ina about the crane.", tools=tools))[1]) == sent


async def test_an_empty_file_may_be_written():
    tools = [Tool(lambda path, text: "Saved.", name="save", effect="write")]
    model = ordered("save", "none", Arguments=[[{"path": "a.txt", "text": ""}]])
    assert (await run(model, "Make a.txt.", tools=tools))[1] == [("save", "a.txt", "")]


@pytest.mark.parametrize(
    ("order", "instructions", "quoted", "told"),
    [
        ("Book the crane.", "Be brief.", ["none"], "Do not judge"),
        ("Boek de kraan, mits die vrij is.", "", ['"mits'], "if the request itself"),
        ("Don't book the crane until it is free.", "", ["none"], "if the request itself"),
        ("Book the crane.", "Guests need consent.", ["none", '"Guests'], "if your instructions"),
        ("Book the crane.", "Never book for guests.", ["none"], "if your instructions"),
    ],
)
async def test_the_model_is_told_to_heed_a_condition_only_where_there_is_one(
    order, instructions, quoted, told
):
    tools = [Tool(lambda: "Booked.", name="book", effect="write")]
    model = ordered("book", "none", Condition=quoted)
    await Agent(model, tools=tools, instructions=instructions).run(order)
    deciding = next(prompt for prompt in model.prompts if prompt.reasoning)
    assert told in deciding.messages[0].text


@pytest.mark.parametrize(
    ("helps", "calls"), [(["no"], []), (["yes", "yes"], []), (["yes", "no"], [("scrap",)])]
)
async def test_another_write_replaces_the_proposed_one_only_if_it_alone_serves(helps, calls):
    tools = [Tool(lambda: "Done.", name=name, effect="write") for name in ("book", "scrap")]
    model = ordered("book", "none", Decision=["call scrap"], It_helps=helps)
    assert (await run(model, "Book the crane.", tools=tools))[1] == calls


async def test_joined_orders_may_be_carried_out_in_another_order_than_was_proposed():
    tools = [Tool(lambda: "Done.", name=name, effect="write") for name in ("book", "tell")]
    model = ordered("tell", "none", Decision=["call book"])
    assert (await run(model, "Book the crane and tell Ina.", tools=tools))[1] == [("book",)]


async def test_a_further_change_that_is_not_made_is_told_apart_from_the_one_that_is():
    tools = [Tool(lambda: "Done.", name=name, effect="write") for name in ("book", "tell")]
    model = ordered("book", "none", To_do=["book it.", "tell Ina."])
    await run(model, "Book the crane and tell Ina.", tools=tools)
    assert model.prompts[-1].begun.endswith("I have done only book.\nAnswer: I")


async def test_what_another_write_needs_is_looked_up_before_the_decision():
    def read(function, name, description):
        return Tool(function, name=name, description=description, effect="read")

    tools = [
        read(lambda: {"member_id": "M-4"}, "me", "Get the member."),
        read(lambda member_id: {"stay_id": "S-9"}, "current", "Get a member's stay."),
        read(lambda member_id: "None.", "debts", "Get a member's debts."),
        Tool(lambda member_id: "Booked.", name="book", effect="write"),
        Tool(lambda stay_id: "Extended.", name="extend", effect="write"),
    ]
    model = ordered(
        *("me", "book", "book", "none"),
        Arguments=[[{"member_id": "M-4"}]],
        Arguments_of=[[{"stay_id": "S-9"}]],
        Decision=["call extend"],
        It_helps=["yes", "no"],
    )
    calls = (await run(model, "I'm staying longer.", tools=tools))[1]
    assert calls == [("me",), ("current", "M-4"), ("extend", "S-9")]


async def test_an_order_that_the_model_would_put_off_is_looked_into():
    model = ordered("none", Decision=["no call"], It_is_about=["general knowledge"])
    _, calls = await run(model, "Refund A-17 once it is back.", tools=[get_order, refund])
    assert calls == [("get_order", "A-17")]


@pytest.mark.parametrize(("chosen", "opening"), [("book", "I"), ("none", "I have not")])
async def test_an_answer_to_an_order_begins_with_whether_it_was_done(chosen, opening):
    tools = [Tool(lambda: "Booked.", name="book", effect="write")]
    model = ordered(chosen, "none", Answer=[" so."])
    assert (await run(model, "Book the crane.", tools=tools))[0].answer == f"{opening} so."


@pytest.mark.parametrize(
    ("question", "finding", "is_answer"),
    [
        ("Does order A-17 mention a gift?", "It does not mention a gift.", True),
        ("Is a gift listed on order A-17?", "A gift is not listed.", True),
        ("Is order A-17 a gift?", "A gift is not listed.", False),
        ("Which gift is listed on order A-17?", "A gift is not listed.", False),
    ],
)
async def test_a_finding_that_denies_the_question_is_no_lack_of_facts(question, finding, is_answer):
    model = reading_a_17("none", Found=[finding])
    _, calls = await run(model, question, tools=[get_order])
    assert len(calls) == 1
    assert any("nothing" in prompt.line for prompt in model.prompts) == is_answer
    assert model.prompts[-1].reasoning


async def test_a_finding_keeps_the_clauses_before_an_unseen_figure():
    model = reading_a_17("none", Found=["Its courier is K-7, who drove 340 km."])
    result, _ = await run(model, "How far did order A-17 go?", tools=[get_order])
    assert "Found: Its courier is K-7" in result.events[-2].thought


async def test_a_search_that_would_be_repeated_takes_the_words_of_what_is_to_do():
    tools = [Tool(lambda q: "By Venn.", name="find", effect="read", arguments={"q": "query"})]
    model = Puppet(
        Tool=["find"],
        Arguments=[[{"q": "tower"}]],
        To_do=["find the builder.", "find Venn's town.", "nothing."],
    )
    calls = (await run(model, "Where is the tower's builder?", tools=tools))[1]
    assert calls == [("find", "tower"), ("find", "Venn's town")]


@pytest.mark.parametrize(("gives", "searches"), [("nothing", 2), ("Sele", 1)])
async def test_a_search_is_made_again_if_its_result_falls_short(gives, searches):
    tools = [Tool(lambda q: "By Venn.", name="find", effect="read", arguments={"q": "query"})]
    model = Puppet(Tool=["find"], Arguments=[[{"q": "tower"}], [{"q": "Venn"}]], The_note=[gives])
    assert len((await run(model, "Where is the tower's builder?", tools=tools))[1]) == searches


async def test_what_a_result_refers_to_is_looked_up_before_giving_up_and_then_reasoned_about():
    tools = [
        Tool(lambda: {"release": "2.5"}, name="ticket", effect="read"),
        Tool(lambda: "None.", name="notes", effect="read"),
        Tool(lambda version: "In June.", name="release", effect="read"),
    ]
    model = Puppet(Tool=["notes", "ticket", "none"], To_do=["find the date."], Answer=["In June."])
    result, calls = await run(model, "When does it ship?", tools=tools)
    assert (result.answer, calls) == ("In June.", [("notes",), ("ticket",), ("release", "2.5")])
    assert model.prompts[-1].reasoning


async def test_a_word_that_a_later_list_spells_out_is_tried_again():
    @tool(effect="read")
    def owner(name: str) -> str:
        """Get a database's owner."""
        if name != "reports-prod":
            raise ToolError(f"Unknown database {name!r}.")
        return "Ina Roe"

    tools = [owner, Tool(lambda: ["billing-prod", "reports-prod"], name="names", effect="read")]
    model = Puppet(
        Tool=["owner", "names"],
        To_do=["look.", "list.", "nothing."],
        Arguments=[[{"name": "reports"}]],
    )
    _, calls = await run(model, "Who owns reports?", tools=tools)
    assert calls == [("owner", "reports"), ("names",), ("owner", "reports-prod")]
    assert "Unknown" not in model.prompts[-1].messages[0].text


async def test_a_phrase_that_finds_nothing_is_cut_down_to_the_name_in_it():
    tools = [Tool(lambda name: [], name="clients", effect="read"), pods]
    model = Puppet(Tool=["clients"], Arguments=[[{"name": "Venn Works's order"}]])
    _, calls = await run(model, "Who has Venn Works's order?", tools=tools)
    assert calls[:2] == [("clients", "Venn Works's order"), ("clients", "Venn Works")]


async def test_an_error_that_quotes_a_made_up_value_does_not_back_a_write():
    tools = [profile, Tool(lambda username: "Locked.", name="lock", effect="write")]
    model = ordered("profile", "lock", "none", Arguments=[[{"username": "Holm-admin"}]])
    _, calls = await run(model, "Lock Per Holm out.", tools=tools)
    assert [call[0] for call in calls] == ["profile"]


@pytest.mark.parametrize(("gives", "count"), [("1931", 1), ("nothing", 2), ("the mill", 2)])
async def test_a_finding_that_lacks_what_was_asked_for_is_not_the_answer(gives, count):
    tools = [Tool(lambda: "A mill.", name=name, effect="read") for name in ("places", "history")]
    model = Puppet(Tool=["places", "history"], The_note=[gives])
    assert len((await run(model, "When did the mill open?", tools=tools))[1]) == count


@pytest.mark.parametrize(("asked", "reasons"), [("the latest note", True), ("the notes", False)])
async def test_rows_are_compared_by_reasoning(asked, reasons):
    tools = [Tool(lambda: "May: a\nJuly: b\nJune: c", name="notes", effect="read")]
    model = Puppet(Tool=["notes"])
    await run(model, f"Show {asked}.", tools=tools)
    assert bool(model.prompts[-1].reasoning) == reasons


async def test_a_restatement_that_changes_an_identifier_is_dropped():
    model = reading_a_17(In_full=["How is A-71?"])
    await run(model, "How is A-17?", "And B-71?")
    assert "A-71" not in model.prompts[-1].messages[0].text


@pytest.mark.parametrize(
    ("question", "finding", "followed"),
    [
        ("Which courier has A-17?", "so.", True),
        ("Who brings A-17?", "It is K-7.", True),
        ("What did A-17 cost?", "It cost 81.5.", False),
        ("What is the id of A-17's courier?", "It is K-7.", False),
    ],
)
async def test_a_thing_that_is_known_only_by_its_id_is_looked_up(question, finding, followed):
    _, calls = await run(reading_a_17(Found=[finding]), question)
    assert calls == [("get_order", "A-17"), *[("get_courier", "K-7")] * followed]


@pytest.mark.parametrize("given", ["mail", "Mailer", "mailer service"])
async def test_a_name_is_corrected_from_the_error(given):
    model = Puppet(Tool=["pods"], Arguments=[[{"service": given}]])
    _, calls = await run(model, f"Is {given} up?", tools=[pods])
    assert calls == [("pods", given), ("pods", "mailer")]


async def test_a_number_gets_the_letters_that_the_error_asks_for():
    @tool(effect="read")
    def ticket(ticket_id: str) -> str:
        """Show a ticket."""
        if not ticket_id.startswith("INC-"):
            raise ToolError("Not found. Ids start with INC-.")
        return "Open."

    model = Puppet(Tool=["ticket"], Arguments=[[{"ticket_id": "2037"}]])
    _, calls = await run(model, "How is 2037?", tools=[ticket])
    assert calls == [("ticket", "2037"), ("ticket", "INC-2037")]


@pytest.mark.parametrize(("phone", "made"), [("555-0990", 1), ("555-0991", 0)])
async def test_a_number_for_a_write_may_be_spaced_otherwise_but_not_made_up(phone, made):
    model = ordered("save", "none", Arguments=[[{"phone": phone}]])
    save = Tool(lambda phone: "Saved.", name="save", effect="write")
    assert len((await run(model, "My number is 555 0990.", tools=[save]))[1]) == made


async def test_a_call_is_not_repeated():
    model = reading_a_17("get_order", "none", To_do=["look."])
    result, calls = await run(model, "What did A-17 cost?", tools=[get_order])
    assert (result.status, calls) == ("answered", [("get_order", "A-17")])


async def test_a_doubted_word_is_used_if_no_tool_can_find_a_better_one():
    tools = [
        Tool(lambda room: "On.", name="light", effect="write"),
        Tool(lambda name: "A profile.", name="profile", effect="read"),
    ]
    arguments = [[{"room": "kitchen"}], [{"name": "kitchen@example.org"}], [{"room": "kitchen"}]]
    model = ordered("light", Arguments=arguments)
    _, calls = await run(model, "Switch on the light in the kitchen.", tools=tools)
    assert calls == [("light", "kitchen")]


@pytest.mark.parametrize(
    ("asked", "number", "made"),
    [
        ("my TG1 booking", "BK-7", True),
        ("my swing booking", "BK-9", True),
        ("my swing booking", "BK-7", False),
        ("my booking", "BK-7", False),
        ("my latest booking", "BK-9", True),
        ("my unpaid booking", "BK-9", True),
    ],
)
async def test_one_of_several_records_is_changed_only_if_something_sets_it_apart(
    asked, number, made
):
    booked = [
        {"number": "BK-7", "class": "TG1", "paid": True},
        {"number": "BK-9", "class": "SW2", "paid": False},
    ]
    tools = [
        Tool(lambda: booked, name="bookings", effect="read"),
        Tool(lambda: "TG1 | Tango\nSW2 | Swing", name="classes", effect="read"),
        Tool(lambda number: "Done.", name="cancel", effect="write"),
    ]
    model = ordered("bookings", "classes", "cancel", "none", Arguments=[[{"number": number}]])
    assert (("cancel", number) in (await run(model, f"Cancel {asked}.", tools=tools))[1]) == made


@pytest.mark.parametrize(("more", "count"), [("", 1), (", and close it", 2)])
async def test_a_change_of_another_kind_follows_only_if_several_were_ordered(more, count):
    tools = [refund, Tool(lambda: "Closed.", name="close", effect="write")]
    chosen = ["refund", "close"][:count]
    model = ordered(*chosen, "none", To_do=["go on."], Arguments=refunds(45))
    assert len((await run(model, f"Refund 45 on A-17{more}.", tools=tools))[1]) == count
    assert sum("close" in prompt.choices for prompt in model.prompts) == count


@pytest.mark.parametrize(("asked", "minutes"), [("an hour for the gym", (60,)), ("the gym", ())])
async def test_a_length_of_time_may_be_said_in_another_unit_but_is_not_guessed(asked, minutes):
    @tool(effect="write")
    def block(title: str, minutes: int = 30) -> str:
        """Block time."""
        return "Blocked."

    model = ordered("block", "none", Arguments=[[{"title": "Gym", "minutes": 60}]])
    assert (await run(model, f"Block {asked}.", tools=[block]))[1] == [("block", "Gym", *minutes)]


async def test_the_identifier_of_one_thing_is_not_taken_for_that_of_another():
    tools = [
        Tool(lambda: [{"id": "K-7"}], name="list_couriers", effect="read"),
        get_courier,
        refund,
    ]
    arguments = [[{"order_id": "K-7", "euros": 45}], [{"courier_id": "K-7"}]]
    model = ordered(
        "list_couriers", "refund", "none", Arguments=arguments, Decision=["ask the user"]
    )
    _, calls = await run(model, "Refund 45 euros.", tools=tools)
    assert calls == [("list_couriers",), ("get_courier", "K-7")]


async def test_a_sample_in_the_instructions_is_no_identifier():
    agent = Agent(
        ordered("refund", "none", Arguments=refunds(45)),
        tools=[refund],
        instructions="Ids look like A-17.",
    )
    assert not (await agent.run("Refund 45 euros on my order.")).calls


@pytest.mark.parametrize("finding", ["It weighs 8 kilos.", "It cost 4,200 euros."])
async def test_a_figure_that_no_result_gives_is_left_out_of_the_thought(finding):
    model = reading_a_17("none", Found=[f"The order is A-17. {finding}"])
    result, _ = await run(model, "Tell me about A-17.", tools=[get_order])
    assert result.events[-2].thought.startswith("Found: The order is A-17.\n")


@pytest.mark.parametrize(("asked", "used"), [("all deals", ()), ("the deals we won", ("won",))])
async def test_a_filter_that_nobody_asked_for_is_left_out(asked, used):
    @tool(effect="read")
    def deals(stage: Literal["won", "lost"] | None = None) -> str:
        """List deals."""
        return "None."

    model = Puppet(Tool=["deals"], Arguments=[[{"stage": "won"}]])
    assert (await run(model, f"List {asked}.", tools=[deals]))[1] == [("deals", *used)]


@pytest.mark.parametrize(
    ("listed", "read"),
    [
        ("a.log\nb.conf\nc.py", ["a.log", "b.conf", "c.py"]),
        ("NAME STATE\na.log up\nb.log down", ["a.log", "b.log"]),
        ([{"name": "b.log", "size": 1}, {"name": "a.log", "size": 2}], ["b.log", "a.log"]),
        (
            "\n".join(["a.log", *(f"{n}.py" for n in range(20)), "error.txt"]),
            ["a.log", "error.txt"],
        ),
    ],
)
async def test_for_a_fault_all_entries_of_a_short_list_are_read(listed, read):
    tools = [
        Tool(lambda pattern: "", name="grep", effect="read"),
        Tool(lambda: listed, name="ls", effect="read"),
        Tool(lambda name: "Fine.", name="cat", effect="read"),
    ]
    model = Puppet(
        The_user_wants=["the cause of a fault"], Tool=["grep"], Arguments=[[{"name": "a.log"}]]
    )
    _, calls = await run(model, "Why does it fail?", tools=tools)
    assert calls == [("ls",), *(("cat", name) for name in read)]


async def test_a_faults_explanation_begins_with_a_line_of_the_results():
    tools = [Tool(lambda: "1: INFO started\n2: FATAL the disk is full", name="log", effect="read")]
    model = Puppet(
        The_user_wants=["the cause of a fault"],
        Tool=["log"],
        The_last_error=["FATAL the disk is full`", " It is."],
    )
    result, _ = await run(model, "Why does it fail?", tools=tools)
    assert result.answer.startswith("The last error is `FATAL the disk is full`.")


@pytest.mark.parametrize(
    ("asked", "first"), [("Why does it crash? Look.", "ls"), ("Why is it blue?", "grep")]
)
async def test_asking_why_something_fails_is_about_a_fault_whatever_the_model_says(asked, first):
    tools = [
        Tool(lambda pattern: "", name="grep", effect="read"),
        Tool(lambda: "", name="ls", effect="read"),
    ]
    model = Puppet(Tool=["grep"], Arguments=[[{"pattern": "it"}]])
    assert (await run(model, asked, tools=tools))[1][0][0] == first


async def test_a_fault_with_no_error_and_no_details_to_read_gets_a_plain_answer():
    tools = [Tool(lambda: "Held at customs in Basel", name="parcel", effect="read"), "current_time"]
    model = Puppet(The_user_wants=["the cause of a fault"], Tool=["parcel"])
    result, calls = await run(model, "Why is my parcel late?", tools=tools)
    assert (result.answer, calls) == ("so.", [("parcel",)])


async def test_a_follow_up_is_restated_once_and_the_old_answer_is_out_of_view():
    model = reading_a_17(In_full=["Which courier has A-17?"], Answer=["It is on its way."])
    _, calls = await run(model, "How is A-17?", "And who has it?")
    assert calls == [("get_courier", "K-7")]
    assert sum(prompt.begun.endswith("In full: ") for prompt in model.prompts) == 1
    last = model.prompts[-1].messages[0].text
    assert last.endswith("That is: Which courier has A-17?") and "on its way" not in last


async def test_an_answer_with_an_unseen_figure_is_withdrawn():
    model = reading_a_17("none", Answer=["It cost 4,200 euros.", "I could not tell."])
    shown = ""
    async for item in Agent(model, tools=[get_order]).stream("What did A-17 cost?"):
        shown = "" if isinstance(item, Discard) else shown
        shown += item.text if isinstance(item, TextDelta) else ""
    assert shown == "I could not tell."


async def test_sums_are_worked_out_in_the_thought_if_no_calculator_is_on_offer():
    model = reading_a_17(
        "calculate",
        To_do=["look it up.", "double it.", "nothing."],
        Arguments=[[{"order_id": "A-17"}], [{"expression": "81.5 * 2"}]],
        Answer=["163 euros."],
    )
    result, calls = await run(model, "What is twice A-17's total?", tools=[get_order])
    assert (result.answer, calls) == ("163 euros.", [("get_order", "A-17")])
    assert "81.5 * 2 = 163" in result.events[-2].thought


@pytest.mark.parametrize("name", ["search_documents", "zq"])
async def test_a_search_comes_first_and_at_most_three_times_whatever_its_name(name):
    search = Tool(lambda words: "Nothing.", name=name, effect="read", arguments={"words": "query"})
    queries = [[{"words": word}] for word in "abcdef"]
    model = Puppet(Tool=[name, name, "none"], To_do=["look."], Arguments=queries)
    result, calls = await run(model, "When did the mill open?", tools=[search])
    assert (result.status, calls) == ("answered", [(name, "a"), (name, "b"), (name, "c")])


async def test_no_prompt_has_the_date_or_a_question_in_its_shared_part():
    model = reading_a_17()
    await run(model, "What did A-17 cost?")
    for prompt in model.prompts:
        shared = f"{prompt.system} {prompt.examples} {prompt.setting}"
        assert "Today is" not in shared
        assert "A-17" not in shared


@pytest.mark.parametrize(
    ("argument", "description", "kind"),
    [
        ("query", "Search the handbook.", "query"),
        ("query", "Run SQL on the shop's database.", "code"),
        ("query", "Search the staff directory.", "text"),
        ("expression", "Evaluate a math expression.", "arithmetic"),
        ("messageBody", "Send a message.", "text"),
        ("country_code", "Get a country.", "seen"),
    ],
)
def test_an_undeclared_arguments_kind_is_guessed(argument, description, kind):
    schema = {"type": "object", "properties": {argument: {"type": "string"}}}
    assert kind_of(Tool(print, description=description, schema=schema), argument) == kind


async def test_a_question_may_use_a_tool_with_a_mode_but_only_at_its_default():
    def shell(command: str, access: Literal["read", "write"] = "read") -> str:
        """Run a command."""
        return "8443"

    def save(text: str) -> str:
        """Save a file."""
        return "Saved."

    tools = [
        Tool(save, effect="write", classify=lambda text: "write"),
        Tool(shell, effect="write", classify=lambda access="read": access),
    ]
    model = Puppet(Tool=["save"], Arguments=[[{"command": "cat port"}]])
    assert (await run(model, "Which port is it?", tools=tools))[1] == [("shell", "cat port")]
    (schema,) = (prompt.schema for prompt in model.prompts if prompt.schema)
    assert [*schema["items"]["properties"]] == ["command"]


@pytest.mark.parametrize(
    ("request_", "made"),
    [
        ("I would like some time off.", False),
        ("I would like some time off from tomorrow.", False),
        ("I would like five days off.", False),
        ("I would like five days off from tomorrow.", True),
        ("Ab morgen fünf Tage Urlaub, bitte.", True),
    ],
)
async def test_a_plausible_date_or_count_is_not_enough_for_a_write(request_, made):
    @tool(effect="write")
    def book(start: str, days: int) -> str:
        """Book leave."""
        return "Booked."

    model = ordered("book", "none", Arguments=[[{"start": "2031-05-04", "days": 5}]])
    assert bool((await run(model, request_, tools=[book]))[1]) == made


@pytest.mark.parametrize("by_a_person", [True, False])
async def test_a_denied_write_is_not_tried_in_another_way(by_a_person):
    model = ordered("refund", "none", Arguments=refunds(45, 20))
    rules = [] if by_a_person else [Rule("deny", args={"euros": 45})]
    agent = Agent(model, tools=[refund], policy=Policy(rules=rules))
    result = await agent.run("Refund 45 euros on A-17, or at least 20.")
    if by_a_person:
        result = await agent.deny(result.id)
    assert (result.status, len(result.calls)) == ("answered", 1)
    assert sum("refund" in prompt.choices for prompt in model.prompts) == 1


@pytest.mark.parametrize(("listed", "code"), [("TG1 | Tango\nSW2 | Swing", "SW2"), ("", "swing")])
async def test_the_users_word_for_a_thing_is_looked_up_before_a_write(listed, code):
    tools = [
        Tool(lambda: listed, name="timetable", effect="read"),
        Tool(lambda code: "Booked.", name="book", description="Book a class.", effect="write"),
    ]
    model = ordered("book", Arguments=[[{"code": "swing"}], [{"code": code}]])
    assert (await run(model, "Book swing.", tools=tools))[1] == [("timetable",), ("book", code)]


async def test_a_search_that_finds_nothing_is_followed_by_another_tools():
    tools = [
        Tool(lambda query: "", name=name, description="Search articles.", effect="read")
        for name in ("books", "papers")
    ]
    model = Puppet(
        Found=["No information is given.", "so."], Tool=["none"], Arguments=[[{"query": "mill"}]]
    )
    _, calls = await run(model, "When did the mill open?", tools=tools)
    assert calls == [("books", "mill"), ("papers", "mill")]

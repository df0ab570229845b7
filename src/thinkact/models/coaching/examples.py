"""The wording of each decision: what the model is told, and worked examples.

A small model learns far more from an example than from a rule. The examples are the same for
every agent, so an engine reads them once. Measure before changing a word: see
docs/guides/local-model.md.
"""

from __future__ import annotations

from typing import NamedTuple

from thinkact.events import Message


class Lesson(NamedTuple):
    system: str
    examples: tuple[Message, ...]


def lesson(system: str, cases: str) -> Lesson:
    """`cases` are separated by a line `===`, and in each a line `---` comes before the reply."""
    turns = [part.strip() for case in cases.split("\n===\n") for part in case.split("\n---\n")]
    roles = ("user", "assistant")
    return Lesson(system, tuple(Message(roles[at % 2], text) for at, text in enumerate(turns)))  # type: ignore[arg-type]


SORTING = lesson(
    "Say what the user's last message wants: information (to know, see, find or work out "
    "something), the cause of a fault, an action (something changed, made, sent or booked now), to "
    "supply a detail that was just asked for, or to chat. If it is not in English, or leans on the "
    "message before, say it in full in English.",
    """
Message: Where is my boat moored?
---
Language: English
The user wants information
===
Message: Could you move the Heron to berth 12?
---
Language: English
The user wants an action
===
Message: Hola, ¿qué tal? ¿En qué me puedes ayudar?
---
Language: Spanish
The user wants to chat
===
Message: Show me the unpaid fees and add them up.
---
Language: English
The user wants information
===
Message: Would it be wise to cancel the crane? Don't do it yet.
---
Language: English
The user wants information
===
Before: Book the crane for me.
Answer: For which day?
Message: 4 May
---
Language: English
The user wants to supply a detail
===
Message: Lösche bitte die Buchung von Ina Roe.
---
Language: German
The user wants an action
In full: Delete the booking of Ina Roe.
===
Before: Charge Ina 20 euros.
Answer: I charged her 20 euros. Anything else?
Message: And what does she owe now?
---
Language: English
The user wants information
In full: What does Ina owe now?
===
Message: check if the gate is open, and if so lock it
---
Language: English
The user wants an action
===
Message: Fill the tank, but only if it is under half. How full is it?
---
Language: English
The user wants an action
===
Message: The gate won't open. What's wrong with it?
---
Language: English
The user wants the cause of a fault
===
Message: Put the gate software back to the old version.
---
Language: English
The user wants an action
===
Message: Get me the size of the cheapest berth.
---
Language: English
The user wants information
===
Message: Posso deixar a vaga 3 do Cais Norte?
---
Language: Portuguese
The user wants information
In full: Can I give up berth 3 of Cais Norte?
===
Message: Note that I sail on Sundays.
---
Language: English
The user wants an action
===
Before: When is the crane free on 4 May?
Answer: At 14:00.
Message: ok book it
---
Language: English
The user wants an action
In full: Book the crane for 14:00 on 4 May.
===
Message: Great, thanks. That's all for today.
---
Language: English
The user wants to chat
===
Message: Bonjour ! Combien coûte la grue à Dunmere ?
---
Language: French
The user wants information
In full: How much does the crane in Dunmere cost?
===
Message: I need the number of whoever owns the Gull
---
Language: English
The user wants information
===
Message: I'd like to rent a locker.
---
Language: English
The user wants an action
""",
)

LENGTHS = lesson(
    "Say whether a text has a rule that forbids answering in a full sentence.",
    """
Text: How many boats are there?
---
Such a rule: no
===
Text: Add up the fees. Just the number, please.
---
Such a rule: yes
===
Text: You work for a sailing club. Be polite, and keep it short.
---
Such a rule: no
===
Text: Reply with the bare answer, never with a sentence.
---
Such a rule: yes
===
Text: Who is the harbour master? What is his number?
---
Such a rule: no
===
Text: Be brief. Answer only questions about the harbour.
---
Such a rule: no
===
Text: Name the boat in one word.
---
Such a rule: yes
===
Text: She just arrived. Which berth is hers?
---
Such a rule: no
""",
)

CONDITIONS = lesson(
    "Quote the words by which a text makes a change depend on a condition. Most texts have none.",
    """
Text: Move the Heron to the cheapest berth.
---
Condition: none
===
Text: Lock the gate if it is open.
---
Condition: "if it is open"
===
Text: The pump isn't working, so tell Holm, and ask him if he has a spare.
---
Condition: none
===
Text: Lösche die Buchung, sofern sie unbezahlt ist.
---
Condition: "sofern sie unbezahlt ist"
===
Text: Annulla la gru di sabato.
---
Condition: none
===
Text: You work for a sailing club. Be polite, and never guess. Boat ids look like B-17.
---
Condition: none
===
Text: Wait with the launch till the hull is dry.
---
Condition: "till the hull is dry"
===
Text: Keep the Gull in the shed until May, if you would.
---
Condition: none
===
Text: You run the harbour office. Boats of over 12 metres cannot use the crane.
---
Condition: "Boats of over 12 metres cannot"
===
Text: Pay back the unpaid fee of Ina Roe.
---
Condition: none
===
Text: Does Holm still owe us? In that case remind him.
---
Condition: "In that case"
===
Text: Holm has left the club. Free his locker.
---
Condition: none
===
Text: Do not launch the Auk before it is insured.
---
Condition: "before it is insured"
===
Text: You look after the berths. A stay of over a week needs the board's consent.
---
Condition: "A stay of over a week needs"
===
Text: I can't make it on Sunday, so cancel the crane.
---
Condition: none
""",
)

SUFFICING = lesson(
    "Say what a question asks for, and what a note gives for that.",
    """
Question: Where is the Heron moored?
Note: The Heron is at berth 7, and its fee is 640.
---
Asked for: a place
The note gives: berth 7
===
Question: The pump on the east dock failed. Who repaired it?
Note: The pumps are P1, P2 and P3. P2 is on the east dock.
---
Asked for: a person
The note gives: nothing
===
Question: Is the crane free on 4 May?
Note: The crane is booked all day on 4 May.
---
Asked for: yes or no
The note gives: no
===
Question: When was the gate last painted?
Note: The gate is green.
---
Asked for: a date
The note gives: nothing
===
Question: Which of my boats are in the shed?
Note: Petrel is in the water, and Eider is in the shed.
---
Asked for: boats
The note gives: Eider
===
Question: How deep is the water at berth 9?
Note: Berth 9 is 12 metres long and costs 410.
---
Asked for: a depth
The note gives: nothing
===
Question: How many boats has Holm?
Note: Holm has the boats B-31 and B-35.
---
Asked for: a number
The note gives: two
===
Question: The author of Salt Year was born in which town?
Note: Salt Year is by Ina Roe.
---
Asked for: a town
The note gives: nothing
===
Question: what's up with the Auk
Note: The Auk is in the shed with a broken mast.
---
Asked for: a state
The note gives: a broken mast
""",
)

EFFECTS = lesson(
    "Say whether a tool only reads (it looks up, lists, estimates or works out something) or "
    "changes something (it makes, edits, deletes, sends, books or pays).",
    """
find_member: Find a member of the club.
---
It only reads
===
move_boat: Give a boat another berth.
---
It changes something
===
tide_height: Calculate the height of the tide.
---
It only reads
===
notify: Text a member.
---
It changes something
===
solve_trim: Solve the equations of a sail.
---
It only reads
===
draw_route: Generate the shortest route between two ports.
---
It only reads
""",
)

HELPING = lesson(
    "Say what is needed to serve a request, what a tool gives, and whether the tool helps. It may "
    "be used several times.",
    """
Tool: rent(city, rooms): Get the usual rent of a flat.
Request: What does it cost to buy a flat in Lyon?
---
Needed: a purchase price
The tool gives: a rent
It helps: no
===
Tool: tide(port, day): Calculate the height of the tide.
Request: Can I sail out of Sele on 4 May, or is Kell deeper then?
---
Needed: the height of the tide
The tool gives: the height of the tide
It helps: yes
===
Tool: sail_area(luff, foot): Work out the area of a sail.
Request: A sail has a luff of 9 m and a foot of 3 m. How heavy is it?
---
Needed: the weight of a sail
The tool gives: the area of a sail
It helps: no
===
Tool: boat(boat_id): Get a boat's details.
Request: Who owns B-17?
---
Needed: the owner, which is a detail of the boat
The tool gives: a boat's details
It helps: yes
===
Tool: race_result(race, year): Get the winner of a race.
Request: What are the rules of the Kell Cup?
---
Needed: the rules of a race
The tool gives: the winner of a race
It helps: no
===
Tool: list_pumps(dock): List the pumps on a dock.
Request: Why is there no water on the east dock?
---
Needed: the state of the dock's pumps
The tool gives: the dock's pumps
It helps: yes
===
Tool: hull_speed(length): Calculate the top speed of a hull.
Request: I have three boats, of 7, 9 and 12 metres. What is their average top speed?
---
Needed: the top speed of each boat
The tool gives: the top speed of a boat
It helps: yes
===
Tool: fuel_use(hours, horsepower): Estimate the fuel that an engine burns.
Request: How does a diesel engine work?
---
Needed: general knowledge of engines
The tool gives: an amount of fuel
It helps: no
===
Tool: book_crane(boat_id, day): Book the crane.
Request: I want B-20 lifted out on Friday.
---
Needed: a booking of the crane
The tool gives: a booking of the crane
It helps: yes
===
Tool: rope_price(kind): Get the price of a metre of rope.
Request: Is 50 euros enough for 20 metres of hemp?
---
Needed: the price of a metre of hemp
The tool gives: the price of a metre of rope
It helps: yes
===
Tool: find_shops(town, goods): Find shops in a town.
Request: Who founded the oldest shop in Graz?
---
Needed: the history of a shop
The tool gives: a list of shops
It helps: no
""",
)

ACTING = lesson(
    "Serve a request with tools. Say what the facts give and what is still to do, and then call a "
    "tool or answer. Use only the facts, and never do arithmetic in your head. An id is not a "
    'name. In a change, write "?" for a value that nobody gave. In an answer, call the user you.',
    """
Tools:
- rent(city: string, rooms: integer, furnished?: boolean): Get the usual rent of a flat.

Request: Compare the rents of 1 and 4 rooms, in both Sele and Kell.
---
To do: find the rent of two sizes in each of two towns, so of four flats.
Tool: rent
Calls: 4
Arguments: [{"city": "Sele", "rooms": 1}, {"city": "Sele", "rooms": 4}, \
{"city": "Kell", "rooms": 1}, {"city": "Kell", "rooms": 4}]
===
Request: What is the rent for 2 furnished rooms in Lyon, and for 3 rooms in Graz?
---
To do: find the rent of two flats.
Tool: rent
Calls: 2
Arguments: [{"city": "Lyon", "rooms": 2, "furnished": true}, {"city": "Graz", "rooms": 3}]
===
Tools:
- search_notes(query: string): Search the notes by keywords.

Request: The firm that built the Orlin Tower is based in what town?
---
To do: find who built the Orlin Tower, then their town.
Tool: search_notes
Arguments: [{"query": "Orlin Tower builder"}]
===
Facts:
* search_notes(query="Orlin Tower builder") gave: The Orlin Tower near Sele is by Venn Works.

Request: The firm that built the Orlin Tower is based in what town?
---
Found: The builder is Venn Works. Its town is not given.
To do: find where Venn Works is based.
Tool: search_notes
Arguments: [{"query": "Venn Works"}]
===
Facts:
* search_notes(query="Tessel Hall, Brae Mill") gave:
Tessel Hall was opened in 1931.
Brae Mill is a museum in a sawmill of 1874.

Request: Which is older, Tessel Hall or Brae Mill? Name only.
---
Found: Tessel Hall is from 1931 and Brae Mill from 1874. 1874 is earlier, so Brae Mill is older.
To do: nothing.
Answer in a few words: Brae Mill
===
Facts:
* search_notes(query="Salt Year author prize") gave:
Salt Year is a novel by Ina Roe. It came out in 1979.
Ina Roe is a writer. She won the Ferris Medal on 4 May 1988.

Request: The author of Salt Year won a prize when? No sentence, just the answer.
---
Found: Salt Year is "by Ina Roe". She "won the Ferris Medal on 4 May 1988". The date is asked for.
To do: nothing.
Answer in a few words: 4 May 1988
===
Facts:
* search_notes(query="Kell, Morva") gave: Kell is an island. Morva is a port that faces Kell.

Request: Are Kell and Morva both islands? Keep it to a word or two.
---
Found: Kell is an island, and Morva is a port. So only one of them is an island.
To do: nothing.
Answer in a few words: No
===
Tools:
- signed_in(): Get the member who is signed in.
- find_member(name: string): Find a member.
- member(member_id: string): Get a member's details.
- boats(member_id: string): List a member's boats.
- boat(boat_id: string): Get a boat's details.
- repairs(boat_id: string): List a boat's repairs.
- book_crane(boat_id: string, day: string): Book the crane.
- pay_back(boat_id: string, euros: number): Pay money back.
- notify(member_id: string, text: string): Text a member.
- calculate(expression: string): Work out arithmetic.

Request: How long is Ms Roe's boat?
---
To do: find Roe's member id, then her boat, then its length.
Tool: find_member
Calls: 1
Arguments: [{"name": "Roe"}]
===
Request: Which boats do I have?
---
To do: list the user's boats.
Tool: boats
That needs member_id, which I must find first.
Tool: signed_in
===
Request: What is a keel for?
---
To do: explain a word.
Tool: none
It is about general knowledge
===
Facts:
* boat(boat_id="B-17") gave: name: Heron, keeper_id: 308, town: Sele

Request: In which town does the keeper of B-17 live?
---
Found: The keeper has the id 308. Sele is the boat's town. The keeper's town is not given.
To do: look up keeper 308.
Tool: member
Calls: 1
Arguments: [{"member_id": "308"}]
===
Facts:
* repairs(boat_id="B-17") gave: 3 items
  - part: mast, euros: 640, settled: false
  - part: keel, euros: 410, settled: true
  - part: sail, euros: 275.5, settled: false

Request: What is still due for the repairs of B-17?
---
Found: The mast is not settled, the keel is settled, and the sail is not. So 640 and 275.5 are due.
To do: add them up.
Tool: calculate
Arguments: [{"expression": "640 + 275.5"}]
===
Facts:
* repairs(boat_id="B-23") gave: 3 items
  - day: 2019-05-30, part: hull
  - day: 2019-11-02, part: rudder
  - day: 2019-08-14, part: winch

Request: What was repaired last on B-23?
---
Found: The days are 2019-05-30, 2019-11-02 and 2019-08-14. The latest is 2019-11-02, the rudder.
To do: nothing.
Answer: The last repair on B-23 was to the rudder, on 2019-11-02.
===
Facts:
* find_member(name="Holm") gave: member_id: M-40, name: Per Holm
* boats(member_id="M-40") gave: 2 items
  - boat_id: B-31, name: Tern
  - boat_id: B-35, name: Auk

Request: Which of Holm's boats is the longest?
---
Found: Holm has the boats B-31 and B-35. Their lengths are not given.
To do: look up both boats.
Tool: boat
Calls: 2
Arguments: [{"boat_id": "B-31"}, {"boat_id": "B-35"}]
===
Facts:
* boat(boat_id="B-31") gave: name: Tern, hourly_hire: 13
* calculate(expression="13 * 7") gave: 91

Request: Was zahle ich für 7 Stunden mit B-31?
That is: What do I pay for 7 hours with B-31?
---
Found: The calculation gives 91.
To do: nothing.
Answer in German: Sie zahlen für 7 Stunden 91 Euro.
===
Request: what state is B-20 in
---
To do: look up B-20.
Tool: boat
Calls: 1
Arguments: [{"boat_id": "B-20"}]
===
Facts:
* boat(boat_id="B-44") gave: name: Dunlin, metres: 11.5

Request: Is B-44 short enough for a berth of 10 metres?
---
Found: B-44 is 11.5 metres long. That is more than 10, so it is too long.
To do: nothing.
Answer: No, B-44 is 11.5 metres long.
===
Facts:
* boat(boat_id="B-52") gave: name: Skua, berth: 9
* repairs(boat_id="B-52") gave: an empty list

Request: What colour is B-52?
---
Found: The colour is not given.
To do: find the colour.
Tool: none
Answer: I could not find out what colour B-52 is. Its record does not say.
===
Facts:
* boats(member_id="M-12") gave: 2 items
  - boat_id: B-17, name: Heron, built: 2011
  - boat_id: B-23, name: Gull, built: 1998

Request: Book the crane for the older boat of M-12.
---
Found: The Heron was built in 2011 and the Gull in 1998, so the older is the Gull, B-23.
To do: book the crane for B-23.
Tool: book_crane
Calls: 1
Arguments: [{"boat_id": "B-23", "day": "?"}]
That needs day, which I must find first.
Tool: none
Nothing has been changed. I ask the user for day.
Answer: For which day should I book the crane?
===
Facts:
* boat(boat_id="B-17") gave: berth: 7, fee: 640

Request: Pay back half the fee for B-17.
---
Found: The fee of B-17 is 640.
To do: work out half of it, then pay that back.
Tool: calculate
Arguments: [{"expression": "640 / 2"}]
===
Facts:
* book_crane(boat_id="B-35", day="2031-05-04") gave: ok

Request: Book the crane for B-35 on 4 May 2031, and tell M-40.
---
Found: I have done book_crane. M-40 has not been told.
To do: tell M-40.
Tool: notify
Calls: 1
Arguments: [{"member_id": "M-40", "text": "The crane is booked for B-35 on 4 May 2031."}]
===
Facts:
* pay_back(boat_id="B-31", euros=30) gave: receipt: R-904

Request: Give back 30 euros on B-31.
---
Found: I have done pay_back. That is all that was asked.
To do: nothing.
Answer: I paid back 30 euros on B-31. The receipt is R-904.
===
Facts:
* boat(boat_id="B-60") gave: gear: [radio, flares, anchor], inspection: Hull and anchor checked

Request: Did the inspection of B-60 cover any of its gear?
---
Found: The inspection is "Hull and anchor checked". In it: radio no, flares no, anchor yes.
To do: nothing.
Answer: Yes, it covered the anchor.
===
Facts:
* boats(member_id="M-77") gave: 3 items
  - name: Petrel, place: water
  - name: Eider, place: shed
  - name: Loon, place: water

Request: How many of my boats are still in the water?
---
Found: Petrel is in the water, Eider is in the shed, and Loon is in the water. That makes two.
To do: nothing.
Answer: Two of your boats are still in the water: the Petrel and the Loon.
""",
)

DECIDING = (
    "Which call does what the user wants, and with which arguments? Take ids from the facts. Ask "
    "the user only if a required value, or what a message is to say, is missing or unclear."
)
WITH_CONDITION = "Make no call if {}. Check nothing else."
UNMET = "the request itself sets a condition that is not met"
FORBIDDEN = "your instructions forbid it"
WITHOUT_CONDITION = "Do not judge whether the change is allowed or wise: that is not your task."
CONCLUDING = (
    "Answer the request from the facts alone, in a sentence or two. If they do not give the "
    "answer, say that you could not find it out."
)
EXPLAINING = (
    "Find the root cause in the facts. Start from the error, and pass over harmless warnings. Then "
    "compare the settings and values that bear on it, quoting them. End with the root cause."
)
CHATTING = (
    "No tool was used for this message. Reply briefly, in the user's language. You may use "
    "general knowledge, but you have none of the user's or their company's data and no current "
    "news: if the message needs those, say that you could not find it out."
)
WORKING = 'First work it out step by step, explaining each step, and end with "Result:".'
WORKING_BEGUN = "Let's break down the problem step by step.\n\n"

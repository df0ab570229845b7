"""Has the model write a SQL query in a prompt of its own.

Inside a call's JSON, among examples of other tools, a small model writes SQL badly: it avoids
joins and GROUP BY. Here it first names the columns that it needs, and so sees which tables to join.
"""

from __future__ import annotations

import re

from thinkact.events import Json

from .asking import Asker
from .examples import lesson
from .sheet import Sheet

_QUERY_TOKENS = 250
_RELATIVE_TIME = re.compile(
    r"(?i)day\b|tomorrow|\b(now|ago|this|last|past|next|current\w*|recent\w*|over\s?due|yet|still)\b"
    r"|\b(expir|upcoming|age\b|old\b|since|so far|to date)"
)

QUERYING = lesson(
    "Write one simple SQL query that answers the request. First list the columns that it needs. "
    "Join tables only if those columns are in several. Select only what is asked for, and spell "
    "values as the database does.",
    """
Table member
  id INTEGER key
  name TEXT -- e.g. 'Ina Roe', 'Per Holm'
  town TEXT -- e.g. 'Sele', 'Graz'
Table boat
  id INTEGER key
  owner_id INTEGER
  title TEXT -- e.g. 'Heron', 'Gull'
  type TEXT -- one of 'Sail', 'Motor'
  built INTEGER -- e.g. 2011
  fee REAL -- e.g. 640
Joins
  boat.owner_id = member.id

Request: How many sailing boats are there?
---
Columns: boat.type
Query: SELECT count(*) FROM boat WHERE type = 'Sail'
===
Request: What does Ina Roe pay in all?
---
Columns: boat.fee, member.name
Query: SELECT sum(boat.fee) FROM boat JOIN member ON boat.owner_id = member.id \
WHERE member.name = 'Ina Roe'
===
Request: Which member has the most boats?
---
Columns: member.name, boat.owner_id
Query: SELECT member.name FROM member JOIN boat ON boat.owner_id = member.id \
GROUP BY member.id, member.name ORDER BY count(*) DESC LIMIT 1
===
Request: What is the oldest boat called?
---
Columns: boat.title, boat.built
Query: SELECT title FROM boat ORDER BY built LIMIT 1
===
Request: In which towns do three or more members live?
---
Columns: member.town
Query: SELECT town FROM member GROUP BY town HAVING count(*) >= 3
===
Request: Who owns both a boat from before 1990 and one from after 2020?
---
Columns: member.name, boat.built
Query: SELECT member.name FROM member JOIN boat ON boat.owner_id = member.id \
WHERE boat.built < 1990 INTERSECT \
SELECT member.name FROM member JOIN boat ON boat.owner_id = member.id WHERE boat.built > 2020
===
Request: How many members have no motor boat?
---
Columns: member.id, boat.owner_id, boat.type
Query: SELECT count(*) FROM member WHERE id NOT IN (SELECT owner_id FROM boat WHERE type = 'Motor')
===
Request: Which type of boat brings in most?
---
Columns: boat.type, boat.fee
Query: SELECT type FROM boat GROUP BY type ORDER BY sum(fee) DESC LIMIT 1
===
Request: Where does the owner of the Gull live?
Facts:
* query(sql="SELECT town FROM boat WHERE title = 'Gull'") failed: There is no column town there.

Request: Where does the owner of the Gull live?
---
Columns: member.town, boat.title
Query: SELECT member.town FROM member JOIN boat ON boat.owner_id = member.id \
WHERE boat.title = 'Gull'
""",
)


async def with_query(schema: Json, asker: Asker, sheet: Sheet) -> Json:
    """The schema of a read's arguments. If it needs `sql`, that is written here and fixed in it."""
    if "sql" not in schema.get("required", ()):
        return schema
    text = str(sheet)
    if not _RELATIVE_TIME.search(sheet.turn.wording):
        text = text.removeprefix(sheet.today).strip()  # or the model filters by it unasked
    draft = asker.draft(QUERYING, text, sheet.setting())
    await draft.line("Columns: ", most=50)
    query = await draft.line("\nQuery: ", most=_QUERY_TOKENS)
    return schema | {"properties": schema["properties"] | {"sql": {"const": query}}}

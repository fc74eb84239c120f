"""Large stores. Real turns write the rows of one user, and SQL copies them. It runs in agentfn's process."""

import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import agentfn
from agentfn.storage.schema import TABLES
from agentfn.testing import Call, ScriptedModel
from bench.script import Script, WrongResult

AGENT, ROLES, DECIDER = "desk", ("manager", "auditor"), "boss"
OPEN = (AGENT, "manager"), (AGENT, "auditor"), ("billing", "manager")
DECIDED = (AGENT, "manager"), ("billing", "auditor")
"""The agents and roles of each user's approvals."""
MESSAGES_OF_A_USER = 10
MESSAGES_OF_A_LONG_CONVERSATION = 100
QUERY = "broken kettle"

_MARK = "SERIAL"
"""Each copy has its own six digits in place of this."""

Sql = Callable[..., list[Any]]
Row = dict[str, Any]


def serial(number: int | str) -> str:
    return f"{number:0>6}"


def user_id(number: int | str) -> str:
    return f"user-{serial(number)}"


def complaint(number: int | str) -> str:
    """The one message of a copy that has the words of `QUERY`."""
    return f"The kettle of order {serial(number)} came broken, and I would like my money back."


@agentfn.tool(approved_by="manager")
def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded."


async def desk(message: str):
    """Help our customers."""


def agent_on(memory: agentfn.SelfReference, *replies: Any) -> Any:
    model, quota = ScriptedModel(*replies), agentfn.Quota(tokens=10**9)
    return agentfn.llm_chat(model, [refund, *memory.toolset], self_reference=memory, quota=quota)(desk)


@dataclass(frozen=True)
class Filled:
    memory: agentfn.SelfReference
    users: int
    tokens: int
    """What user 0 has spent. Each further user has spent one more."""


async def with_users(location: str, users: int) -> Filled:
    """Each has two conversations, an experience, five model calls, and the approvals `OPEN` and `DECIDED`."""
    memory, user, call = agentfn.SelfReference(location), user_id(_MARK), Call("refund", order=_MARK)
    asked = "I have asked a manager, and will tell you as soon as I hear."
    agent = agent_on(memory, call, asked, "Your money is on its way.", call, asked)
    await agent.using(user_id=user, self_reference_key="first").run(complaint(_MARK))
    await agent.decide(memory.approvals()[0].id, True, by=DECIDER)
    await agent.using(user_id=user, self_reference_key="second").run("Please refund the postage as well.")
    own = memory.user(user)
    own.remember_experience("first", f"They prefer to be written to at {user}@example.com.")
    if sum(len(own.snapshot_history(key)) for key in ("first", "second")) != MESSAGES_OF_A_USER:
        raise WrongResult(f"a user does not have {MESSAGES_OF_A_USER} messages")
    tokens = own.spent().tokens
    with connected(location) as sql:
        rows = _taken_out(sql)
        rows["agentfn_approvals"] = [each for row in rows["agentfn_approvals"] for each in _variants(row)]
        _copy(sql, rows, users)
    return Filled(memory, users, tokens)


async def with_one_user(location: str, messages: int) -> agentfn.SelfReference:
    """User 0 has them all, in long conversations. No two are equal, since a search ranks those only once."""
    memory, script = agentfn.SelfReference(location), Script(history=MESSAGES_OF_A_LONG_CONVERSATION - 1)
    texts = [complaint(_MARK), *(f"{_MARK} {each['content']}" for each in script.messages())]
    agent = agent_on(memory, *texts[1::2]).using(user_id=user_id(0), self_reference_key=_MARK)
    for text in texts[::2]:
        await agent.run(text)
    with connected(location) as sql:
        rows = _taken_out(sql, "agentfn_keys", "agentfn_steps")
        _copy(sql, rows, messages // MESSAGES_OF_A_LONG_CONVERSATION)
    return memory


def read_into_cache(location: str) -> None:
    """The system may have dropped idle pages of a SQLite file, and then the disk would be what is timed."""
    if "://" not in location:  # in another process, since closing the file here would drop SQLite's locks
        subprocess.run(["cat", location], stdout=subprocess.DEVNULL, check=True)


def _variants(approval: Row) -> Iterator[Row]:
    """Ids sort by age. As in a store that is in use, the decided calls are older than the open ones."""
    is_open = approval["state"] == "open"
    for number, (agent, role) in enumerate(OPEN if is_open else DECIDED):
        call_id = f"{is_open:d}{_MARK}{number}{approval['id'][8:]}"
        json = approval["json"].replace(approval["role"], role)
        yield approval | {"id": call_id, "agent": agent, "role": role, "json": json}


def _taken_out(sql: Sql, *tables: str) -> dict[str, list[Row]]:
    rows = {}
    for table in tables or TABLES.keys() - {"agentfn_schema"}:
        rows[table] = sql(f"DELETE FROM {table} RETURNING *")
    return rows


def _copy(sql: Sql, rows: dict[str, list[Row]], copies: int) -> None:
    """One row is copied for everybody before the next, so a user's rows lie far apart."""
    sql(f"""CREATE TEMPORARY TABLE copies AS WITH RECURSIVE numbers (n) AS
        (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {copies})
        SELECT n, substr(CAST(1000000 + n AS TEXT), 2) AS digits FROM numbers""")
    for table, originals in rows.items():
        for row in originals:
            values = ", ".join(_copied(*column) for column in row.items())
            sql(f"INSERT INTO {table} ({', '.join(row)}) SELECT {values} FROM copies", *row.values())


def _copied(column: str, value: Any) -> str:
    special = {"token": "digits || substr(?, 7)", "tokens": "n + ?"}
    return special.get(column, f"replace(?, '{_MARK}', digits)" if _MARK in str(value) else "?")


@contextmanager
def connected(location: str) -> Iterator[Sql]:
    """Runs statements beside the library, and then leaves the database at rest."""
    if "://" in location:
        import psycopg

        with psycopg.connect(location, autocommit=True, row_factory=psycopg.rows.dict_row) as server:

            def sql(statement: str, *values: Any) -> list[Row]:
                cursor = server.execute(statement.replace("?", "%s"), values)
                return cursor.fetchall() if cursor.description else []

            yield sql
            sql("VACUUM ANALYZE")  # or the server would do so while the clock runs
            sql("CHECKPOINT")
        return
    with closing(sqlite3.connect(location, isolation_level=None)) as file:
        file.row_factory = sqlite3.Row
        file.execute("PRAGMA cache_size = -1000000")
        file.execute("BEGIN")
        yield lambda statement, *values: [*map(dict, file.execute(statement, values))]
        file.execute("COMMIT")
        file.execute("PRAGMA wal_checkpoint(TRUNCATE)")

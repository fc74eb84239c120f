"""Up to version 5, only a web thread knew its user, and its experiences were its own."""

from agentfn.storage.migrations.version_4 import in_pages
from agentfn.storage.owners import lock_user
from agentfn.storage.query import Query


def give_threads_to_users(query: Query, before: set[str], location: str) -> None:
    query("DROP TABLE IF EXISTS agentfn_web_users")
    for key, user, agent in in_pages(query, "key, owner, agent FROM agentfn_web_threads WHERE key", ""):
        lock_user(query, user)
        waiting, seen = [(key, agent)], {key}
        for each, its_agent in waiting:  # grows while it is walked
            _give(query, each, user, its_agent)
            linked = query("SELECT key, agent FROM agentfn_links WHERE parent = ? AND store = ''", each)
            # A helper's link has its name, and its key begins with that. A run's own key is no conversation.
            new = {
                child: name * child.startswith(f"{name[:64]}/") for child, name in linked if child not in seen
            }
            waiting += new.items()
            seen |= new.keys()


def _give(query: Query, key: str, user: str, agent: str) -> None:
    statement = """INSERT INTO agentfn_keys (key, owner, agent) VALUES (?, ?, ?)
        ON CONFLICT (key) DO UPDATE SET owner = excluded.owner, agent = excluded.agent"""
    query(statement, key, user, agent)
    query("UPDATE agentfn_runs SET owner = ? WHERE key = ?", user, key)
    ((made,),) = query("SELECT experiences_made FROM agentfn_users WHERE id = ?", user)
    ((own,),) = query("SELECT experiences_made FROM agentfn_keys WHERE key = ?", key)
    made, statement = max(made, own), "SELECT number FROM agentfn_experiences WHERE"
    taken = {n for (n,) in query(f"{statement} owner = ? AND owner <> '' AND agent = ?", user, agent)}
    for (number,) in query(f"{statement} key = ? ORDER BY number", key) if agent else ():
        made += number in taken  # an experience keeps its id, unless another thread's has that one too
        values = user, agent, made if number in taken else number, key, number
        query(
            "UPDATE agentfn_experiences SET owner = ?, agent = ?, number = ? WHERE key = ? AND number = ?",
            *values,
        )
    query("UPDATE agentfn_users SET experiences_made = ? WHERE id = ?", made, user)

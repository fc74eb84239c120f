"""The tables of a store. A conversation's rows are deleted from each that begins with `key` or `run_id`."""

OWN_KEY = "agentfn-run:"
"""Starts the memory key of a run that was given none. Such a key is pruned with its run."""
RUNNING = "NOT finished AND pending = '[]'"
"""The condition for a run that is neither paused nor ended."""

TABLES = {
    "agentfn_schema": "version INTEGER NOT NULL",
    # The current transcript is the steps from first_step on. The holder's lease ends at `expires`.
    # `token` is random, and set at the first write. A key that is deleted and used again has another.
    # Here and below, `owner` is a user's id, or '' for none. A user's key notes the first `agent` to use it.
    "agentfn_keys": """key TEXT PRIMARY KEY,
        holder TEXT,
        expires DOUBLE PRECISION NOT NULL DEFAULT 0,
        first_step BIGINT NOT NULL DEFAULT 1,
        last_step BIGINT NOT NULL DEFAULT 0,
        experiences_made BIGINT NOT NULL DEFAULT 0,
        token TEXT NOT NULL DEFAULT '',
        owner TEXT NOT NULL DEFAULT '',
        agent TEXT NOT NULL DEFAULT ''""",
    "agentfn_steps": "key TEXT, number BIGINT, step TEXT NOT NULL, PRIMARY KEY (key, number)",
    # One with an `owner` is shared by that user's conversations with `agent`. `key` is the one that added it.
    "agentfn_experiences": """key TEXT, number BIGINT, json TEXT NOT NULL,
        owner TEXT NOT NULL DEFAULT '', agent TEXT NOT NULL DEFAULT '', PRIMARY KEY (key, number)""",
    # `key`, such as a nested agent's, is deleted with `parent`. `store` is its location, or '' for this one.
    # A link whose `parent` is '' waits for another try at deleting its key.
    "agentfn_links": """parent TEXT, agent TEXT, key TEXT NOT NULL, store TEXT NOT NULL,
        PRIMARY KEY (parent, agent)""",
    "agentfn_texts": """key TEXT, name TEXT, piece INTEGER, data BYTEA NOT NULL,
        PRIMARY KEY (key, name, piece)""",
    # A text is kept while it has a use. That of a step or a view has the `run_id` '', and is never pruned.
    "agentfn_text_uses": "key TEXT, name TEXT, run_id TEXT, PRIMARY KEY (key, name, run_id)",
    # A REPL's state, which only `writer` may change. A deletion waits for that here, before the pieces.
    # `aliases` has a line for each name under which a REPL has claimed it.
    "agentfn_states": """key TEXT, name TEXT, aliases TEXT NOT NULL, writer TEXT NOT NULL,
        version TEXT NOT NULL DEFAULT '', json TEXT NOT NULL DEFAULT 'null', PRIMARY KEY (key, name)""",
    "agentfn_state_pieces": """key TEXT, name TEXT, piece TEXT, checksum BIGINT NOT NULL, data BYTEA NOT NULL,
        PRIMARY KEY (key, name, piece)""",
    # Only `holder`, the attempt that was started last, may write. It also names the lease on `key`.
    # `paused_step` is the key's last step at the pause, which shows whether somebody has used the key since.
    # At `expires` the run's process counts as dead. That is 0 for a run that Temporal looks after.
    # An ended run is not pruned while it is `kept`. `seconds` is how long its attempts have worked.
    # `token` is random, and tells the run from a deleted one of the same id. An older run has none.
    # `lone_attempt` is `open_attempts` as of the run's last chance, if it had its process to itself.
    "agentfn_runs": """id TEXT PRIMARY KEY,
        agent TEXT NOT NULL,
        key TEXT NOT NULL,
        stored_call TEXT NOT NULL,
        touched DOUBLE PRECISION NOT NULL,
        claimed DOUBLE PRECISION NOT NULL DEFAULT 0,
        holder TEXT NOT NULL DEFAULT '',
        last_seq BIGINT NOT NULL DEFAULT 0,
        finished BOOLEAN NOT NULL DEFAULT FALSE,
        error TEXT NOT NULL DEFAULT 'null',
        abort_reason TEXT NOT NULL DEFAULT 'null',
        verdicts TEXT NOT NULL DEFAULT '{}',
        pending TEXT NOT NULL DEFAULT '[]',
        paused_step BIGINT NOT NULL DEFAULT 0,
        wakes INTEGER NOT NULL DEFAULT 0,
        messages_sent INTEGER NOT NULL DEFAULT 0,
        takes_messages BOOLEAN NOT NULL DEFAULT TRUE,
        expires DOUBLE PRECISION NOT NULL DEFAULT 0,
        kept BOOLEAN NOT NULL DEFAULT FALSE,
        open_attempts INTEGER NOT NULL DEFAULT 0,
        seconds DOUBLE PRECISION NOT NULL DEFAULT 0,
        lone_attempt INTEGER NOT NULL DEFAULT 0,
        token TEXT NOT NULL DEFAULT '',
        owner TEXT NOT NULL DEFAULT ''""",
    # A row holds a list of records, and is numbered by its last event.
    "agentfn_run_events": """run_id TEXT REFERENCES agentfn_runs ON DELETE CASCADE,
        last_seq BIGINT, json TEXT NOT NULL, PRIMARY KEY (run_id, last_seq)""",
    "agentfn_run_messages": """run_id TEXT REFERENCES agentfn_runs ON DELETE CASCADE,
        number INTEGER, json TEXT NOT NULL, PRIMARY KEY (run_id, number)""",
    # `token` is random. A user who is erased and comes back has another.
    "agentfn_users": "id TEXT PRIMARY KEY, token TEXT NOT NULL, experiences_made BIGINT NOT NULL DEFAULT 0",
    "agentfn_ledger": """owner TEXT, moment BIGINT, tokens BIGINT NOT NULL, cost TEXT NOT NULL,
        unpriced BIGINT NOT NULL, PRIMARY KEY (owner, moment)""",
    # Workers take up a call or news from `due` on. It is null if the program that has decided sees to that.
    # Equal calls have the same `likeness`. `decided_by` is '' once that user has been erased.
    "agentfn_approvals": """key TEXT NOT NULL,
        id TEXT PRIMARY KEY,
        agent TEXT NOT NULL,
        owner TEXT NOT NULL,
        role TEXT NOT NULL,
        likeness TEXT NOT NULL,
        json TEXT NOT NULL,
        asked DOUBLE PRECISION NOT NULL,
        state TEXT NOT NULL DEFAULT 'open',
        approved BOOLEAN NOT NULL DEFAULT FALSE,
        reason TEXT NOT NULL DEFAULT '""',
        decided_by TEXT NOT NULL DEFAULT '',
        decided DOUBLE PRECISION NOT NULL DEFAULT 0,
        starts INTEGER NOT NULL DEFAULT 0,
        due DOUBLE PRECISION,
        tries INTEGER NOT NULL DEFAULT 0""",
    # A conversation gets its news in the order of `place`.
    "agentfn_news": """key TEXT NOT NULL,
        id TEXT PRIMARY KEY,
        agent TEXT NOT NULL,
        owner TEXT NOT NULL,
        in_thread BOOLEAN NOT NULL,
        json TEXT NOT NULL,
        place TEXT NOT NULL,
        due DOUBLE PRECISION,
        tries INTEGER NOT NULL""",
    # `answers` numbers the saved answers, and `reach` is the highest index of a row that has had one.
    "agentfn_jobs": """key TEXT PRIMARY KEY,
        answers BIGINT NOT NULL, reach BIGINT NOT NULL, spent TEXT NOT NULL""",
    # `json` is null for a row that has failed. `at_provider` says whether it did so with a provider's error.
    "agentfn_job_rows": """key TEXT,
        digest TEXT, json TEXT, at_provider BOOLEAN NOT NULL, PRIMARY KEY (key, digest)""",
    "agentfn_web_threads": """key TEXT PRIMARY KEY,
        agent TEXT NOT NULL,
        owner TEXT NOT NULL,
        id TEXT NOT NULL,
        title TEXT NOT NULL,
        last_run TEXT NOT NULL,
        updated DOUBLE PRECISION NOT NULL,
        is_renamed BOOLEAN NOT NULL DEFAULT FALSE""",
    # `view` is null until the run has ended and been read. Until then, the run is not pruned.
    "agentfn_web_turns": """key TEXT,
        number INTEGER,
        parent INTEGER NOT NULL,
        run_id TEXT NOT NULL UNIQUE,
        message_ids TEXT NOT NULL,
        request_id TEXT NOT NULL,
        steps_before BIGINT NOT NULL,
        is_cut_off BOOLEAN NOT NULL DEFAULT FALSE,
        opening TEXT NOT NULL,
        view TEXT,
        PRIMARY KEY (key, number)""",
}
INDEXES = {
    "agentfn_keys_owner": "agentfn_keys (owner, agent) WHERE owner <> ''",
    "agentfn_experiences_owner": "agentfn_experiences (owner, agent) WHERE owner <> ''",
    "agentfn_approvals_key": "agentfn_approvals (key)",
    "agentfn_approvals_open": "agentfn_approvals (role, id) WHERE state = 'open'",
    "agentfn_approvals_open_with": "agentfn_approvals (agent, role, id) WHERE state = 'open'",
    "agentfn_approvals_approved": "agentfn_approvals (agent, due) WHERE state = 'approved'",
    "agentfn_approvals_decider": "agentfn_approvals (decided_by) WHERE decided_by <> ''",
    "agentfn_news_key": "agentfn_news (key, place)",
    "agentfn_news_due": "agentfn_news (agent, due)",
    "agentfn_links_key": "agentfn_links (key)",
    "agentfn_runs_key": "agentfn_runs (key)",
    "agentfn_runs_running": f"agentfn_runs (agent) WHERE {RUNNING}",
    "agentfn_runs_paused": "agentfn_runs (key) WHERE pending <> '[]'",
    "agentfn_web_threads_owner": "agentfn_web_threads (owner, agent, updated)",
}
# Columns' earlier names. A new name also stops a process of an earlier release that is still connected,
# before it takes a digest for a text, deletes a key without its texts, or starts or adopts a run.
RENAMED = {
    "agentfn_keys.experiences_made": "last_experience",
    "agentfn_steps.step": "json",
    "agentfn_runs.stored_call": "request",
    "agentfn_runs.claimed": "held_since",
    "agentfn_runs.messages_sent": "letters",
    "agentfn_runs.takes_messages": "takes_letters",
    "agentfn_web_turns.message_ids": "message_id",
}

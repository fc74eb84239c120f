"""`SelfRefSession`, the plugin that joins one turn to its memory key, and its stand-in outside turns."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from agentfn.errors import ConfigError, ToolError, paused
from agentfn.loop.controls.hooks import having
from agentfn.loop.detours.handoffs import resumed_spec
from agentfn.loop.plugin import Draft, TurnHandle
from agentfn.loop.tool_calls.asking import answer_to
from agentfn.memory.belongings import watch, when_deleted
from agentfn.memory.conversations import store_of, unpaused
from agentfn.memory.forks import Forks, Respawn
from agentfn.memory.lease import Copy, Lease, Scratch
from agentfn.memory.reference import SelfReference
from agentfn.memory.revisions import for_storing, steps_toward
from agentfn.memory.searching import Passage, search
from agentfn.memory.summaries.recaps import Recaps
from agentfn.memory.summaries.sizing import RunningSize
from agentfn.memory.toolset import Recall
from agentfn.messages import steps as st
from agentfn.messages.content import estimate_tokens
from agentfn.messages.deferred import StoredHistory
from agentfn.messages.from_history import steps_of
from agentfn.messages.history import MessageList, copy_messages
from agentfn.messages.marks import conversation_key
from agentfn.messages.steps import Step
from agentfn.messages.transcript import Transcript
from agentfn.pending import AskedCall, check_verdict
from agentfn.storage.databases.database import completed
from agentfn.storage.experiences import (
    Experience,
    experiences_of,
    forget,
    remember,
)
from agentfn.storage.keys import needs_sync
from agentfn.storage.replays import LEAST_STEPS, replayed
from agentfn.storage.states import StateNames, StoredState
from agentfn.storage.users import approvals
from agentfn.storage.users.news import Setting
from agentfn.tools.call_context import Cleanup, Scope, StoredKey


class SelfRefSession(Recall):
    """One turn's access to its memory, which serves `runtime.selfref` in a `PyRepl`.

    agentfn makes one for each turn. To read or change memory from your program, use `SelfReference`.
    """

    def __init__(
        self,
        reference: SelfReference,
        hold: Lease | Scratch,
        respawn: Respawn,
        history_given: bool,
        setting: Callable[[], Setting],
        recaps: Recaps | None = None,
        recall: Callable[[MessageList], MessageList] = list,
    ) -> None:
        """agentfn makes one for each turn that has memory. Your program uses `SelfReference` instead."""
        self.reference = reference
        self.key = hold.place[1]
        self._hold = hold
        self.forks = Forks(respawn, hold)
        self._history_given, self._setting = history_given, setting
        # The key's stored summaries go into `recaps`, and `recall` then shortens the given history.
        self._recaps = recaps or Recaps(0)
        self._recall = recall
        self._stored: list[Step] = []
        """The key's steps, from its last whole transcript on."""
        self.size = RunningSize()
        """Cached token count, carried over from this key's previous turn."""
        self._opened = self._held = False
        self._on_end: set[Cleanup] = set()

    async def inspect(self) -> dict[str, Any]:
        """Give a dict with the conversation's key, experiences, summary and messages."""
        return _inspection(self.key, self._turn.transcript, await self._hold.experiences())

    async def remember(self, text: str) -> Experience:
        """Add a lesson to the system prompt, and give it with its `id`. A duplicate gives the first."""
        return await self._hold.remember(self._redacted(text))

    async def forget(self, experience_id: str) -> bool:
        """Remove the lesson with this id, and say whether it was there."""
        return await self._hold.forget(experience_id)

    @property
    def is_lasting(self) -> bool:
        """Whether the conversation outlasts the turn. That of a run without a memory key does not."""
        return not (isinstance(self._hold, Lease) and self._hold.ends_with_turn)

    async def search(self, query: str) -> list[Passage]:
        """Give the passages of this and earlier conversations that best fit the words of `query`."""
        lease, start = (
            self._hold if isinstance(self._hold, Lease) else self._hold.lease,
            self._turn.transcript.turn,
        )
        return await search(
            store_of(self.reference), lease.place[1], lease.owner, query, start.message if start else None
        )

    def stored_state(
        self, names: StateNames, conversation_id: Callable[[], str | None]
    ) -> StoredState | None:
        """Where a REPL of this conversation is saved. A fork and a turn of `map` have no such place."""
        hold, store = self._hold, store_of(self.reference)
        if not isinstance(hold, Lease):
            return None
        known = conversation_id() if hold.ends_with_turn else None
        shared_key = known and conversation_key(known, self._turn.spec.user_id)
        return StoredState(store, self.key, hold.token, names, shared_key)

    def inherited(self, key: object, names: StateNames) -> Any:
        """What a fork has been given under `key`, or the state of these `names` for a turn of `map`."""
        if isinstance(self._hold, Copy):
            return StoredState(store_of(self.reference), self.key, "", names)
        return self._hold.inherited.get(key) if isinstance(self._hold, Scratch) else None

    async def defer(self, call: AskedCall) -> str | None:
        turn, hold = self._turn, self._hold
        if turn.spec.call.is_tool or type(hold) is Scratch:  # the conversation is that of a turn around it
            return None
        if not (isinstance(hold, Lease) and self.is_lasting):
            raise ToolError("this call needs approval, and no later turn could hear of it. It was not run.")
        setting, start = self._setting(), turn.transcript.turn
        setting.template_params = start.template_params if start else None
        about = (turn.spec.call.handed_by or turn.spec).name, turn.spec.user_id or ""
        asked = approvals.ask(
            store_of(self.reference), self.key, hold.token, *about, approvals.Request(call, setting)
        )
        return await completed(asked)

    async def compact(self, summary: str) -> None:
        """Have `summary` replace the conversation's history once the running tool calls have ended."""
        _check_summary(summary, self._turn.spec.model.context_window)
        await self._turn.record(st.CompactionQueued(self._redacted(summary)))

    def _redacted(self, text: str) -> str:
        redactor = self._turn.spec.redactor
        return redactor.text(text) if redactor and isinstance(text, str) else text

    async def enter(self, turn: TurnHandle) -> None:
        self._turn = turn
        await self._hold.locate()
        self.key = self._hold.place[1]
        if isinstance(self._hold, Lease) and having("on_message", turn.spec.hooks):
            # Those hooks come before the lease, and may run a cell or an agent.
            self._hold.token = await completed(store_of(self.reference).token(self.key, self._hold.owner))
        self._set_scope()

    def _set_scope(self) -> None:
        hold, on_end = self._hold, self._on_end
        if isinstance(hold, Lease):
            store = store_of(self.reference)
            key = StoredKey(store.database.location, self.key, hold.token)
            when_gone = partial(when_deleted, store, key)
            self._scope = Scope(key, when_gone, on_end if hold.ends_with_turn else None)
        else:
            self._scope = Scope(hold.place, on_end.add)
        self._turn.use_memory(self.key, self.reference._instance_id, self._scope)

    async def open(self, turn: TurnHandle) -> None:
        self._opened = True
        transcript = turn.transcript
        try:
            replay = await self._hold.acquire(turn)
        except BaseException:
            if not self._history_given:  # what the turn hands back must still be the whole conversation
                transcript.apply(*await self._hold.peek())
            raise
        self._set_scope()
        given = transcript.settled
        transcript.apply(st.Replaced([]), *(replay.folded or replay.steps))
        stored = self._stored = replay.steps.copy()
        self.size = replay.size = replay.size if isinstance(replay.size, RunningSize) else self.size
        if replay.token and len(stored) >= LEAST_STEPS:
            watch(store_of(self.reference))
        if replay.first_step and transcript.settled:
            first, last = replay.first_step, replay.first_step + len(stored) - 1
            location, messages = store_of(self.reference).database.location, [*transcript.settled]
            transcript.stored = StoredHistory(location, self.key, replay.token, first, last, messages)
        for recap in next((s.recaps for s in reversed(stored) if type(s) is st.Extended and s.recaps), ()):
            self._recaps.add(recap)
        answers, start, latest = turn.spec.answers, turn.start, transcript.latest_turn
        steps = await self._verdicts() if answers else []
        if answers and transcript.waits():
            resumed_spec(turn.spec, transcript)  # an agent that cannot go on with the turn must store nothing
        if start and start.run_id and latest and latest.run_id == start.run_id:
            turn.start = None  # an earlier attempt began this very turn
        elif answers and not (start or any(call.id in answers for call in transcript.pending)):
            pass  # repeated answers: ignore the history, which predates their first use
        elif (start or self._history_given) and transcript.waits() and (answers or transcript.pending):
            steps += self._after_paused_batch(given)
        elif self._history_given and start:
            steps += steps_toward(transcript.history(), self._recall(given))
        elif self._history_given:
            same_turn = transcript.turn if transcript.turn and transcript.turn.message in given else None
            steps += steps_of(given, same_turn)
        if turn.start and not (turn.start.news or transcript.waits()):
            steps += await self._news_left_over()
        self._held = True  # set only now, so that a refused call leaves the key unchanged
        for step in steps:
            await turn.record(step)

    async def _news_left_over(self) -> list[st.Extended]:
        spec = self._turn.spec
        if not (isinstance(self._hold, Lease) and (spec.toolkit.roles or spec.handoffs)):
            return []
        return await completed(approvals.left_to_next_turn(store_of(self.reference), self.key))

    async def _verdicts(self) -> list[Step]:
        """The steps for the answers to approvals. An external call's answer is stored as its result."""
        answers, pending = self._turn.spec.answers, self._turn.transcript.pending
        unknown = answers.keys() - {call.id for call in pending}
        # Steps from before a compaction count too, to tell a late repeat from an unknown id.
        if unknown and (unknown := unknown.difference(_ids_in(await self._hold.steps(earlier=True)))):
            raise ConfigError(f"no call on the memory key {self.key!r} has the id {min(unknown)!r:.80}")
        for call in pending:
            if call.form and call.id in answers:
                answer_to(call.form, answers[call.id])  # so that one which does not fit leaves it waiting
        answered = [call.id for call in pending if call.kind == "approval" and call.id in answers]
        for call_id in answered:
            check_verdict(call_id, answers[call_id])
        return [st.ToolAnswered(call_id, answers[call_id]) for call_id in answered]

    def _after_paused_batch(self, given: MessageList) -> list[Step]:
        """The answered calls run first, and then the call's history and message take effect."""
        turn, transcript = self._turn, self._turn.transcript
        if any(call.id not in turn.spec.answers for call in transcript.pending):
            raise paused(self.key, transcript.pending)
        later: list[st.Extended | st.Replaced | st.TurnStarted] = []
        if self._history_given:
            later += steps_toward(transcript.history(), self._recall(given))
        if turn.start:
            later.append(turn.start)
            if transcript.pause:  # the new turn drops the pause, but a call that waits may gather its forks
                self.forks.restore(transcript.pause)
        turn.start = None  # it is resumed instead
        return [st.Queued(later)] if later else []

    async def prepare(self, turn: TurnHandle, draft: Draft) -> None:
        if experiences := await self._hold.experiences():
            lines = [f"- [{e['id']}] {_defused(self._redacted(e['text']))}" for e in experiences]
            draft.prompt.experience = "\n".join(["<experience>", *lines, "</experience>"])

    async def record(self, step: Step) -> None:
        if not self._held:
            return
        # A nested agent's waits are kept with its parent, so that they do not block its own key.
        if isinstance(step, st.ToolWaiting | st.Nested | st.Paused) and self._turn.spec.call.is_tool:
            return
        for each in self._replacement(step) if isinstance(step, st.Replaced) else [step]:
            self._stored.append(each)
            await self._hold.append(each)
        if needs_sync(step):
            await self._hold.sync()

    def _replacement(self, step: st.Replaced) -> list[Step]:
        stored = for_storing(step, self._turn.transcript.replaced, self._stored)
        if stored is step:
            self._stored = []
        recaps = self._recaps.all() if stored is step or step.summary else []
        return [stored, st.Extended([], recaps)] if recaps else [stored]

    async def finish(self) -> None:
        if not (self._opened or self._history_given):  # a hook has ended the turn, or has been stopped
            self._turn.transcript.apply(*await self._hold.peek())

    async def close(self) -> None:
        self._held = False
        for cleanup in [*self._on_end]:
            cleanup(self._scope.key)
        await self._hold.release()


def _ids_in(steps: Iterable[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, st.ToolWaiting):
            yield step.call.id
        elif isinstance(step, st.Nested):
            yield from _ids_in(step.steps)


def _defused(text: str) -> str:
    """Indent an experience and escape the closing tag, so that it cannot pass for the end of the block."""
    return text.replace("</experience", "<\\/experience").replace("\n", "\n  ")


def _inspection(key: str, transcript: Transcript, experiences: list[Experience]) -> dict[str, Any]:
    return {
        "active_key": key,
        "experiences": experiences,
        "summary": transcript.summary,
        "messages": copy_messages(transcript.settled),
        "has_pending_compaction": transcript.queued_summary is not None,
    }


def _check_summary(summary: str, context_window: int | None) -> None:
    longest = (context_window or 100_000) // 3
    if not 0 < estimate_tokens(summary) <= longest:
        raise ValueError(f"the summary must hold something, and at most about {longest} tokens")


def session_of(turn: TurnHandle) -> SelfRefSession | None:
    return next((p for p in turn.plugins if isinstance(p, SelfRefSession)), None)


class BoundKey:
    """For a cell that the host runs outside any turn: the one key on which it has called `bind_history`."""

    def __init__(self, reference: SelfReference) -> None:
        keys = store_of(reference).bound_keys.copy()
        if len(keys) != 1:
            raise ConfigError(
                "runtime.selfref works only in a turn with memory (a self_reference_key), or after "
                f"bind_history() on exactly one key of the REPL's SelfReference, which has bound {len(keys)}"
            )
        self._key, self._store = keys.pop(), store_of(reference)

    async def inspect(self) -> dict[str, Any]:
        transcript = replayed(await completed(self._store.steps(self._key)))
        return _inspection(self._key, transcript, await completed(experiences_of(self._store, self._key)))

    async def remember(self, text: str) -> Experience:
        return await completed(remember(self._store, self._key, text))

    async def forget(self, experience_id: str) -> bool:
        return await completed(forget(self._store, self._key, experience_id))

    async def compact(self, summary: str) -> None:
        """Queue a summary for `SelfReference.commit_pending_compaction`."""
        _check_summary(summary, None)

        def queue(steps: list[Step]) -> list[Step]:
            unpaused(self._key, steps)
            return [st.CompactionQueued(summary)]

        await completed(self._store.rewrite(self._key, queue))

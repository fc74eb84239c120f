"""What to try next when an attempt at a model call has failed."""

import logging

from agentfn.errors import AgentError, ModelError, RefusalError, TruncatedError
from agentfn.events.notices import LeftOut
from agentfn.events.types import notice_event
from agentfn.loop.model_calls.prepare import Prepared
from agentfn.loop.turn import Turn
from agentfn.models.base import Attempts, Model
from agentfn.models.rejections import Omissions

log = logging.getLogger("agentfn.left_out")


class Recovery:
    """Tries what loses nothing first: a mended request, a retry, the next model. Only then is a file, a
    tool or a message given up, by the first model that this may help.
    """

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._attempts = Attempts(turn.spec.model.chain)
        self._omissions: dict[Model, Omissions] = {}
        self._may_do_with_less: set[Model] = set()

    @property
    def model(self) -> Model:
        """The model to ask next."""
        return self._attempts.model

    @property
    def omissions(self) -> Omissions:
        model = self._attempts.model
        return self._omissions.get(model) or self._omissions.setdefault(model, Omissions(model))

    def omissions_for(self, chosen: Model) -> Omissions:
        """What to leave out for the next model. Hooks pick that only once, so that the retries end."""
        if not self._omissions and chosen is not self._turn.spec.model:
            self._attempts = Attempts(chosen.chain)
        return self.omissions

    def delay_after(self, error: AgentError, request: Prepared) -> float | None:
        """Seconds to wait before the next attempt, or None to give up."""
        attempts, omissions, call = self._attempts, self.omissions, request.call
        if isinstance(error, ModelError):
            if omissions.without_reasoning(error, call):
                return 0.0
            has_less = omissions.without_tool(error, call)
            if not has_less and any(plugin.recover(error) for plugin in self._turn.plugins):
                return 0.0
            if not (has_less or attempts.will_retry(error)):
                has_less = self._with_less_history(error, request)
            if has_less:
                self._may_do_with_less.add(omissions.model)
            elif isinstance(error, RefusalError | TruncatedError) and not attempts.will_retry(error):
                return None
            if (delay := attempts.delay_after(error)) is not None:
                return delay
        for model in self._omissions:
            if model in self._may_do_with_less:
                self._may_do_with_less.remove(model)
                attempts.turn_to(model)
                return 0.0
        return None

    def report_left_out(self, request: Prepared) -> None:
        """Say what the request that has succeeded went without."""
        left_out = self.omissions.settle(with_known=self._turn.iteration == 1)
        if request.lost_reasoning:
            left_out.append(LeftOut("reasoning", "what came before it in the conversation has changed"))
        for name in request.lost_credentials:
            left_out.append(LeftOut("credential", "it was given for a model at another host", name))
        for notice in left_out:
            self._turn.emit(event := notice_event(notice))
            if notice.kind != "reasoning":  # logged too, as the answer may suffer and `run()` shows no events
                log.warning("%s: left out of the request: %r", self._turn.spec.name, event.data)

    def _with_less_history(self, error: ModelError, request: Prepared) -> bool:
        """Leave out a file that the error is about or, after an unanswered turn, guess at the cause."""
        omissions, call = self.omissions, request.call
        history, start = self._turn.transcript.settled, self._turn.transcript.turn
        starts = (i for i in reversed(range(len(history))) if start and history[i] == start.message)
        first = next(starts, len(history) - 1)
        this_turn = history[first:]
        if omissions.without_file(error, call, this_turn, request.needed_files):
            return True
        is_unanswered = first > 0 and history[first - 1]["role"] in ("user", "tool")
        if is_unanswered and omissions.without_the_past(error, call, this_turn):
            return True
        return omissions.without_message(error, history, first)

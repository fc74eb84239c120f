"""What a server needs of a `BackgroundAgent` or a `RemoteAgent`, beyond their public interface."""

import inspect
import time
from typing import Any

from msgspec.structs import replace

from agentfn.agents.chat import ChatAgent, spec_of, spec_of_call
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.inbox import user_message
from agentfn.agents.prompt import with_files
from agentfn.loop.spec import Spec
from agentfn.memory.reference import SelfReference
from agentfn.messages.content import Part, UserChatMessage, files_in, text_of
from agentfn.messages.history import Message
from agentfn.runs.background import BackgroundAgent
from agentfn.runs.clients.client import RunClient
from agentfn.runs.clients.following import news
from agentfn.runs.clients.screening import screened_message
from agentfn.runs.stored.stored_call import StoredCall, request_for
from agentfn.storage.runs.client_writes import answer_input, has_sent
from agentfn.storage.runs.log import Admit
from agentfn.storage.runs.state import State
from agentfn.tools.toolkit import owners_in
from agentfn.view.timeline import Arrival
from agentfn.view.updates import rewritten, user_part


class ServedCall:
    """A thread's turn before it is stored, with the agent as `setup` has made it."""

    def __init__(
        self, agent: ChatAgent[..., Any], reference: SelfReference, key: str, run_data: Any, arrival: Arrival
    ) -> None:
        self._agent, self._spec, self._key, self._run_data = agent, spec_of(agent), key, run_data
        self._reference, self._arrival = reference, arrival
        self._screened_by: list[str] = []

    async def screened(self, content: str | UserChatMessage) -> Message:
        """A user message with this content, once the hooks have passed it."""
        began = time.perf_counter()
        steering = await screened_message(user_message(content), self._spec, self._reference, self._key)
        self._screened_by = steering.screened_by
        self._arrival.screening += time.perf_counter() - began if steering.screened_by else 0
        return steering.message

    def request(self, screened: str | list[Part]) -> tuple[StoredCall, ChatSpec]:
        """The call that has this content as the agent's first parameter."""
        message = screened if isinstance(screened, str) else UserChatMessage(screened)
        arguments: dict[str, Any] = {self._spec.parameters[0]: message, "_self_reference_key": self._key}
        if self._spec.history_parameter:
            arguments[self._spec.history_parameter] = None
        spec = spec_of_call(self._agent, (), arguments)
        request = request_for(spec, self._run_data, has_approver=False, has_reader=True)
        return replace(request, in_thread=True, screened_by=self._screened_by, arrival=self._arrival), spec

    async def function_request(
        self, arguments: dict[str, Any], typed: str | list[Part]
    ) -> tuple[StoredCall, ChatSpec]:
        """A typed function's call. As in a direct one, the hooks get the message that its arguments make."""
        spec = self._spec.with_options(self_reference_key=self._key).called(arguments).begun()
        request = request_for(spec, self._run_data, has_approver=False, has_reader=True)
        content = request.start.message["content"]
        message = await self.screened(content if isinstance(content, str) else UserChatMessage(content))
        unredacted = spec.with_options(hooks=()).begun().call.start
        assert unredacted is not None
        shown = _left_of(typed, unredacted.message["content"], message["content"])
        request.start = replace(request.start, message=message)
        request.arguments = {"message": {"content": shown}}
        return replace(request, in_thread=True, screened_by=self._screened_by, arrival=self._arrival), spec


def _left_of(typed: str | list[Part], whole: Any, screened: Any) -> str | list[Part]:
    """What the hooks have left of the user's own text and files, which have gone into the `whole` message."""
    shown = user_part("", text_of(typed))
    if text_of(whole) != text_of(screened):
        rewritten(shown, text_of(whole), text_of(screened))
    defaults = [file for file in files_in(whole) if file not in files_in(typed)]
    return with_files(shown.text, [file for file in files_in(screened) if file not in defaults])


def typed_content(request: StoredCall) -> Any:
    """What the user sent, without the agent's other parameters or a client's context."""
    # Older runs have no arguments if a hook has changed their message.
    first = next(iter(request.arguments.values()), request.start.message)
    return first["content"] if isinstance(first, dict) else first


class ServedRuns:
    def __init__(self, client: RunClient[Any]) -> None:
        self.client, self.log, self.spec = client, client._run_log, client._spec
        self.answer, self.driver = client._answer_run, client._driver
        self.served = client._served
        self.signature = inspect.signature(client._agent)
        self.reads_client_data = client._served.setup is not None or not isinstance(client, BackgroundAgent)
        """Whether a `setup`, here or perhaps on a worker, gets what else a client has sent."""
        if isinstance(client, BackgroundAgent):  # a RemoteAgent's tools run on its workers
            _prepare_tools(self.spec)

    async def set_up(self, key: str, user: str, client_data: dict[str, Any]) -> ServedCall:
        run_data: dict[str, Any] = {"user": user, **({"client": client_data} if client_data else {})}
        arrival = Arrival(time.time())
        agent = await self.client._agent_for(run_data, user)
        if client_data and (redactor := spec_of(agent).redactor):
            run_data["client"] = redactor.data(client_data)
        await self.driver.connect()
        return ServedCall(agent, self.log.reference, key, run_data, arrival)

    async def start(self, run_id: str, request: StoredCall, spec: ChatSpec, admit: Admit) -> State:
        return await self.client._start_run(run_id, request, spec, admit)

    async def send(self, run_id: str, message: str | UserChatMessage, admit: Admit, request: str) -> bool:
        """Steer a run. A `request` that comes again finds its message, even if the run has ended since."""
        is_known = bool(request) and await self.log.read(run_id, lambda q: has_sent(q, run_id, request))
        return is_known or await self.client._steer(run_id, message, admit, request)

    async def answer_input(self, run_id: str, request_id: str, line: str | None) -> bool:
        if line and (redactor := (await self.client._spec_of(await self.log.state(run_id))).redactor):
            line = redactor.text(line)
        return await answer_input(self.log, run_id, request_id, line)

    async def until_ended(self, run_id: str, or_paused: bool = False) -> None:
        with self.log.watch.watching(state := await self.log.state(run_id)) as watcher:
            while not (state.finished or (or_paused and state.pending)):
                state = await news(watcher, self.driver, state)


def roles_needed(first: Spec) -> set[str]:
    return {role for spec in _reached_from(first, with_nested=True) for role in spec.toolkit.roles}


def _reached_from(first: Spec, with_nested: bool = False) -> list[Spec]:
    specs = [first]
    for spec in specs:  # grows while it is walked
        nested = [tool.nested for tool in spec.toolkit.by_name.values() if with_nested and tool.nested]
        specs += [each for each in (*spec.handoffs, *nested) if all(each.name != seen.name for seen in specs)]
    return specs


def _prepare_tools(first: Spec) -> None:
    """Fail now, and not in a user's turn, if this agent or one that it hands off to has an unsafe tool."""
    for spec in _reached_from(first):
        for owner in owners_in(spec.toolkit):
            owner.prepare_to_serve()

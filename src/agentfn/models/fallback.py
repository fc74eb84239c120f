"""Several models in place of one."""

from collections.abc import Sequence

from agentfn.errors import ConfigError
from agentfn.models.base import Batches, LLM_Interface, Model, ModelCall
from agentfn.models.named import resolve_model


class Fallback(Model):
    """Asks each model in turn, moving on when one has failed and used up its own retries.

    Every model call starts again at the first. A refusal or a cut-off reply is not the provider's
    failure, and is raised.
    """

    def __init__(self, *models: LLM_Interface | str) -> None:
        if not models:
            raise ConfigError("Fallback needs at least one model")
        self._models = [resolve_model(model) for model in models]
        self.model_name = self._models[0].model_name
        self._window: int | None = None

    @property
    def context_window(self) -> int | None:
        """The smallest known window among the models. Some learn theirs only at their first call."""
        known = filter(None, (model.context_window for model in self._models))
        return self._window or min(known, default=None)

    @context_window.setter
    def context_window(self, tokens: int | None) -> None:
        self._window = tokens

    @property
    def chain(self) -> Sequence[Model]:
        return [each for model in self._models for each in model.chain]

    def attempt_reply(self, call: ModelCall) -> Batches:
        return self._models[0].attempt_reply(call)

    def __repr__(self) -> str:
        return f"Fallback({', '.join(map(repr, self._models))})"

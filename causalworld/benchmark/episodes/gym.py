"""Episodes as a Gymnasium environment."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes.episode import Episode, Observation
from causalworld.benchmark.episodes.limits import Limits
from causalworld.benchmark.episodes.stream import WorldStream
from causalworld.benchmark.episodes.text_space import AnyText
from causalworld.benchmark.rubric.rubrics import RubricChoice

_ROOM_FOR_THE_BRIEF = 32_000  # characters


class BiobankEnv(gymnasium.Env[str, str]):
    """Episodes as a Gymnasium environment. Actions are Python, and observations are text.

    The last step gives `Result.reward`, and the others 0.

    Args:
        worlds: Worlds' folders, or a `WorldStream`. Each `reset` draws one.
        budget, limits, isolated, rubric: As for `Episode`. With a stream, give them to the stream.
    """

    def __init__(
        self,
        worlds: Sequence[str | Path] | WorldStream = (),
        budget: str = "full-program",
        *,
        limits: Limits | None = None,
        isolated: bool = True,
        rubric: RubricChoice = None,
    ) -> None:
        self._stream = None
        if isinstance(worlds, WorldStream):
            if (budget, limits, isolated, rubric) != ("full-program", None, True, None):
                raise InputError("give the budget, limits, isolation and rubric to the stream")
            self._stream, limits, worlds = worlds, worlds.limits, ()
        longest = (limits or Limits()).output_characters + _ROOM_FOR_THE_BRIEF
        self.observation_space, self.action_space = AnyText(longest), AnyText(longest)
        self._worlds = (
            list(worlds) if isinstance(worlds, Iterable) and not isinstance(worlds, str) else [worlds]
        )
        self._open = partial(Episode, budget=budget, limits=limits, isolated=isolated, rubric=rubric)
        self._episode: Episode | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Start an episode. Returns the brief, and the budget and turns that are left.

        Args:
            seed: Fixes which worlds are drawn, as in any Gymnasium environment.
            options: It may name a `world`, by its path or its number in the stream, and a folder `out` for the
                record.
        """
        super().reset(seed=seed)
        options = options or {}
        self.close()
        if self._stream:
            self._episode = self._stream.episode(options.get("world", self.np_random.integers(2**63)))
        else:
            self._episode = self._open(options.get("world") or self._draw_world())
        observation = self._episode.reset(options.get("out"))
        return str(observation), _remaining(observation)

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Play one turn. The last step's info has the `result`.

        Args:
            action: A block of Python.
        """
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        observation = self._episode.step(action)
        info = _remaining(observation)
        if not observation.done:
            return str(observation), 0.0, False, False, info
        result = info["result"] = self._episode.result
        # The turn limit is part of the task, so only a fault of ours truncates an episode.
        if result.reward is None:
            return str(observation), 0.0, False, True, info
        return str(observation), result.reward, True, False, info

    def close(self) -> None:
        """Drop an episode that has not ended."""
        if self._episode:
            self._episode.close()

    def _draw_world(self) -> str | Path:
        if not self._worlds:
            raise InputError("there is no world: pass `worlds`, or reset(options={'world': PATH})")
        return self._worlds[self.np_random.integers(len(self._worlds))]


def _remaining(observation: Observation) -> dict[str, Any]:
    return {"remaining_budget": observation.remaining_budget, "remaining_turns": observation.remaining_turns}

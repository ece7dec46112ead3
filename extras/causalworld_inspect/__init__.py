"""causalworld as an Inspect task: `inspect eval causalworld_inspect/biobank --model PROVIDER/NAME`."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    ModelOutput,
    ModelUsage,
    execute_tools,
    get_model,
    trim_messages,
)
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolDef

from causalworld.benchmark.episodes import Episode, Limits, Player, Result, Usage, WorldStream, find_code

__all__ = ["biobank"]

_WITH_A_TOOL = "Begin. In place of a fenced block you may call the `python` tool, and each call is a turn."


@task
def biobank(
    worlds: str | Sequence[str] = (),
    difficulty: int = 1,
    count: int = 10,
    seed: int = 0,
    budget: str = "full-program",
    rubric: str | None = None,
    turns: int = 30,
    tools: bool = True,
    isolated: bool = True,
    out: str | None = None,
) -> Task:
    """Find the drug targets in a biobank. The score runs from 0 to 100.

    Args:
        worlds: Folders written by `generate`. With none, `count` test worlds come from a `WorldStream`.
        difficulty: The stream's, and so is `seed`.
        count: How many of the stream's worlds.
        seed: Keep one of your own for scores that you publish.
        budget: As for `Episode`.
        rubric: As for `Episode`.
        turns: Turns in an episode.
        tools: Whether the model is offered a `python` tool. It may always write a fenced block.
        isolated: As for `Episode`.
        out: A folder for the episodes' records, which `causalworld explain` reads.
    """
    folders = [Path(world).absolute() for world in ([worlds] if isinstance(worlds, str) else worlds)]
    # On Inspect's command line, `-T rubric=1.0` is a number.
    rubric, limits = rubric and str(rubric), Limits(turns=turns)

    def stored(number: int) -> Episode:
        return Episode(folders[number], budget, limits=limits, isolated=isolated, rubric=rubric)

    def streamed() -> WorldStream:
        return WorldStream(
            difficulty,
            split="test",
            seed=seed,
            budget=budget,
            limits=limits,
            isolated=isolated,
            rubric=rubric,
        )

    return Task(
        dataset=[
            Sample(_WITH_A_TOOL if tools else "Begin.", id=number + 1)
            for number in range(len(folders) or count)
        ],
        solver=play_episode(
            stored if folders else streamed().episode, tools, Path(out).absolute() if out else None
        ),
        scorer=rubric_score(),
    )


@solver
def play_episode(episode_of: Callable[[int], Episode], tools: bool, out: Path | None) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        episode = await asyncio.to_thread(episode_of, int(state.sample_id) - 1)
        try:
            record = out / f"{state.sample_id}.{state.epoch}-{state.uuid}" if out else None
            brief = await episode.areset(record, player=Player(model=str(state.model)))
            state.messages.insert(0, ChatMessageSystem(content=brief.output))
            await _Turns(episode, state, tools).play()
        finally:
            with anyio.CancelScope(shield=True):
                await episode.aclose()
        if episode.result.score is None:
            raise RuntimeError(f"the episode has no score, since {episode.result.error}")
        state.metadata["result"] = episode.result.model_dump(mode="json")
        return state

    return solve


@scorer(metrics=[mean(), stderr()])
def rubric_score() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        if "result" not in state.metadata:
            return Score(value=0.0, explanation="one of Inspect's limits ended the episode")
        points = Result.model_validate(state.metadata["result"]).score
        assert points is not None
        return Score(value=points.TOTAL, explanation=points.cause, metadata=points.model_dump(mode="json"))

    return score


class _Turns:
    def __init__(self, episode: Episode, state: TaskState, tools: bool) -> None:
        self._episode, self._state = episode, state
        self._tools = [self._python()] if tools else []
        self._shown = list(state.messages)
        self._unrecorded: dict[str, Any] = {}
        self._done = False

    async def play(self) -> None:
        while not self._done:
            output = self._state.output = await self._generate()
            reply, usage = output.message, output.usage or ModelUsage()
            cut_off = output.stop_reason in ("max_tokens", "content_filter")
            if cut_off or not (reply.text.strip() or reply.tool_calls):
                reply = ChatMessageAssistant(content=reply.text.strip() or "[no reply]")
            self._unrecorded = {
                "remarks": reply.text,
                "finish_reason": "length" if output.stop_reason == "max_tokens" else output.stop_reason,
                "usage": Usage(prompt_tokens=usage.input_tokens, completion_tokens=usage.output_tokens),
            }
            self._add(reply)
            if reply.tool_calls:
                self._add(*(await execute_tools([reply], self._tools, max_output=2**20)).messages)
            # A reply whose calls all failed is a turn too, or it could go on for ever.
            if self._unrecorded:
                self._add(ChatMessageUser(content=await self._step(find_code(reply.text, cut_off=cut_off))))

    async def _generate(self) -> ModelOutput:
        while (output := await get_model().generate(self._shown, self._tools)).stop_reason == "model_length":
            shorter = await trim_messages(self._shown)
            if len(shorter) == len(self._shown):
                raise RuntimeError("the model's context cannot hold even the brief")
            self._shown = shorter
        return output

    async def _step(self, code: str | None) -> str:
        if self._done:
            return "The episode has ended."
        recorded, self._unrecorded = self._unrecorded, {}
        observation = await self._episode.astep(code, **recorded)
        self._done = observation.done
        return str(observation)

    def _add(self, *messages: ChatMessage) -> None:
        self._shown += messages
        self._state.messages.extend(messages)

    def _python(self) -> ToolDef:
        return ToolDef(
            self._run,
            "python",
            "Run one turn's Python in a new process, and return what it printed.",
            {"code": "The Python to run."},
            parallel=False,
        )

    async def _run(self, code: str) -> str:
        return await self._step(code)

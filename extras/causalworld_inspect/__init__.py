"""causalworld as an Inspect task: `inspect eval causalworld_inspect/biobank --model PROVIDER/NAME`."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.log import transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    ModelOutput,
    ModelUsage,
    execute_tools,
    get_model,
)
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolDef

from causalworld.benchmark.episodes import Episode, Limits, Player, Result, WorldStream
from causalworld.benchmark.episodes.conversation import Conversation, Move
from causalworld.benchmark.episodes.endings import ProviderError, ending_of
from causalworld.benchmark.episodes.replies import Reply, usage_of
from causalworld.benchmark.episodes.stream import user_seed

__all__ = ["biobank"]

_WITH_A_TOOL = "Begin. In place of a fenced block you may call the `python` tool, and each call is a turn."
_ROLES = {"system": ChatMessageSystem, "user": ChatMessageUser, "assistant": ChatMessageAssistant}


@task
def biobank(
    worlds: str | Sequence[str] = (),
    difficulty: int = 1,
    count: int = 10,
    seed: int | None = None,
    budget: str = "full-program",
    rubric: str | None = None,
    turns: int = 30,
    tools: bool = True,
    isolated: bool = True,
    out: str | None = None,
    tier: str = "frontier",
) -> Task:
    """Find the drug targets in a biobank. The score runs from 0 to 100.

    Args:
        worlds: Folders written by `generate`. With none, `count` test worlds come from a `WorldStream`.
        difficulty: The stream's, and so is `seed`.
        count: How many of the stream's worlds.
        seed: By default a secret one, which is the same in each of this user's runs.
        budget: As for `Episode`.
        rubric: As for `Episode`.
        turns: Turns in an episode.
        tools: Whether the model is offered a `python` tool. It may always write a fenced block.
        isolated: As for `Episode`.
        out: A folder for the episodes' records, which `causalworld explain` reads.
        tier: The stream's: "frontier" or "network".
    """
    folders = [Path(world).absolute() for world in ([worlds] if isinstance(worlds, str) else worlds)]
    # On Inspect's command line, `-T rubric=1.0` is a number.
    rubric, limits = rubric and str(rubric), Limits(turns=turns)
    terms: dict[str, Any] = {"budget": budget, "limits": limits, "isolated": isolated, "rubric": rubric}
    stream = None
    if not folders:
        seed = user_seed() if seed is None else seed
        stream = WorldStream(difficulty, split="test", seed=seed, tier=tier, **terms)

    def episode_of(number: int) -> Episode:
        return stream.episode(number) if stream else Episode(folders[number], **terms)

    return Task(
        dataset=[
            Sample(_WITH_A_TOOL if tools else "Begin.", id=number + 1)
            for number in range(len(folders) or count)
        ],
        solver=play_episode(episode_of, tools, Path(out).absolute() if out else None),
        scorer=rubric_score(),
    )


@solver
def play_episode(episode_of: Callable[[int], Episode], tools: bool, out: Path | None) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        episode = await asyncio.to_thread(episode_of, int(state.sample_id) - 1)
        try:
            record = out / f"{state.sample_id}.{state.epoch}-{state.uuid}" if out else None
            brief = await episode.areset(record, player=Player(model=str(state.model)))
            conversation = Conversation(brief.output, state.input_text)
            state.messages.insert(0, ChatMessageSystem(content=brief.output))
            await _Turns(episode, conversation, state, tools).play()
        except ProviderError as failure:
            await asyncio.to_thread(episode.end, "fault", str(failure))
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
            if any(each.event == "sample_limit" and each.type != "operator" for each in transcript().events):
                return Score(value=0.0, explanation="one of Inspect's limits ended the episode")
            return Score.unscored(explanation="the episode did not end, through no fault of the model")
        points = Result.model_validate(state.metadata["result"]).score
        assert points is not None
        return Score(value=points.TOTAL, explanation=points.cause, metadata=points.model_dump(mode="json"))

    return score


class _Turns:
    def __init__(self, episode: Episode, conversation: Conversation, state: TaskState, tools: bool) -> None:
        self._episode, self._conversation, self._state = episode, conversation, state
        self._tools = [self._python()] if tools else []
        self._unplayed: Move | None = None
        self._done = False

    async def play(self) -> None:
        while not self._done:
            move = self._unplayed = await self._ask()
            if not move:
                continue
            reply, added = self._state.output.message, list[ChatMessage]()
            if ending_of(move["finish_reason"]) != "whole" or not (reply.text.strip() or reply.tool_calls):
                reply = ChatMessageAssistant(content=move["remarks"].strip() or "[no reply]")
            self._state.messages.append(reply)
            if reply.tool_calls:
                added += (await execute_tools([reply], self._tools, max_output=2**20)).messages
            # A reply whose calls all failed is a turn too, or it could go on for ever.
            if self._unplayed:
                added.append(ChatMessageUser(content=await self._step(None if added else move["code"])))
            self._conversation.add(move, "\n".join(each.text for each in added), [reply, *added])
            self._state.messages.extend(added)

    async def _ask(self) -> Move | None:
        messages = [
            _ROLES[each["role"]](content=each["content"]) if isinstance(each, dict) else each
            for each in self._conversation.messages()
        ]
        try:
            output = self._state.output = await get_model().generate(messages, self._tools)
        except Exception as error:
            # Inspect wraps the provider's error, which has a status. Any other is Inspect's own.
            if not (status := getattr(cause := error.__cause__ or error, "status_code", None)):
                raise
            self._state.output = ModelOutput.from_content(str(self._state.model), "")
            return self._conversation.read(
                ProviderError(f"{status}: {getattr(cause, 'body', None) or cause}", status)
            )
        call = next(each for each in reversed(transcript().events) if each.event == "model")
        return self._conversation.read(_reply_of(output), call.config.max_tokens)

    async def _step(self, code: str | None) -> str:
        if self._done:
            return "The episode has ended."
        move, self._unplayed = self._unplayed or {}, None
        observation = await self._episode.astep(**move | {"code": code})
        self._done = observation.done
        return str(observation)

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


def _reply_of(output: ModelOutput) -> Reply | ProviderError:
    if output.empty:
        return Reply()
    message, tokens, details = output.message, output.usage or ModelUsage(), output.choices[0].stop_details
    if output.stop_reason == "model_length" and not tokens.output_tokens:
        return ProviderError(f"the context window is full: {message.text}")
    read = (
        tokens.input_tokens + (tokens.input_tokens_cache_read or 0) + (tokens.input_tokens_cache_write or 0)
    )
    codes = [str(call.arguments.get("code", "")) for call in message.tool_calls or []]
    return Reply(
        text=message.text,
        reasoning="".join(part.reasoning for part in message.content_list if part.type == "reasoning"),
        tool_code="\n".join(codes) if codes else None,
        finish_reason="refusal" if details and details.type == "refusal" else output.stop_reason,
        usage=usage_of(read, tokens.output_tokens, tokens.reasoning_tokens or 0, tokens.total_tokens),
    )

"""causalworld as a `verifiers` environment, with the id `causalworld-verifiers`."""

import asyncio
import uuid
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import openai
import verifiers.v1 as vf
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.harnesses.utils.compaction import is_context_overflow
from verifiers.v1.runtimes import ProgramResult, RuntimeConfig, SubprocessConfig

from causalworld.benchmark.episodes import Episode, Limits, Player, Usage, WorldStream, find_code
from causalworld.benchmark.rubric.rubrics import PROBABILISTIC, find_rubric, rubric_of

__all__ = ["BiobankEnvironment", "BiobankTaskset", "ChatHarness"]


class BiobankConfig(vf.TasksetConfig):
    worlds: list[Path] = []  # noqa: RUF012
    """Folders written by `generate`. With none, the worlds come without end from a `WorldStream`."""
    difficulty: int = 1
    split: str = "train"
    seed: int = 0
    """The stream's. Keep one of your own for scores that you publish."""
    budget: str = "full-program"
    rubric: str | None = None
    """By default each world chooses."""
    turns: int = 30
    isolated: bool = True
    weights: dict[str, float] = {}  # noqa: RUF012
    """The reward is `score`, with weight 1. Each of its components, such as `discrimination`, has 0 unless named."""
    out: Path | None = None
    """A folder for the episodes' records, which `causalworld explain` reads."""


class BiobankTask(vf.Task[vf.TaskData, vf.State, vf.TaskConfig]):
    """Its `id` is the number of its world."""


class BiobankTaskset(vf.Taskset[BiobankTask, BiobankConfig]):
    def __init__(self, config: BiobankConfig) -> None:
        super().__init__(config)
        self.INFINITE = not config.worlds

    def load(self) -> Iterator[BiobankTask]:
        for number in range(len(self.config.worlds)) or count():
            yield BiobankTask(vf.TaskData(id=str(number), name=f"world {number}"), self.config.task)


class ChatHarness(vf.Harness[vf.HarnessConfig]):
    """Asks for one reply, from this process. The default harness has a shell, which could read the answer key."""

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: vf.TaskData
    ) -> ProgramResult:
        brief, conversation = self.resolve_prompt(data)
        messages = [{"role": "system", "content": brief}, *map(message_to_wire, conversation)]
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            try:
                await client.chat.completions.create(model=ctx.model, messages=messages)
            except openai.APIError as error:
                if isinstance(error, openai.APIStatusError) and is_context_overflow(error):
                    trace.stop("max_input_tokens")
                return ProgramResult(exit_code=1, stdout="", stderr=str(error))
        return ProgramResult(exit_code=0, stdout="", stderr="")


class LocalAgent(vf.AgentConfig):
    """The model's code runs in causalworld's sandbox, so it needs no machine of its own."""

    runtime: RuntimeConfig = SubprocessConfig()


class BiobankEnvironmentConfig(vf.EnvConfig):
    player: LocalAgent = LocalAgent()


class BiobankEnvironment(vf.Env[BiobankEnvironmentConfig]):
    """A fault fails the rollout, and gives no reward."""

    def __init__(self, config: BiobankEnvironmentConfig) -> None:
        super().__init__(config)
        given = self._given = self.taskset.config
        self._terms = {
            "budget": given.budget,
            "limits": Limits(turns=given.turns),
            "isolated": given.isolated,
            "rubric": given.rubric,
        }
        rubrics = [rubric_of(world, given.rubric) for world in given.worlds]
        rubrics = rubrics or [find_rubric(given.rubric or PROBABILISTIC)]
        known = ["score", *dict.fromkeys(name for rubric in rubrics for name in rubric.components)]
        if strangers := given.weights.keys() - known:
            raise ValueError(f"unknown weights {sorted(strangers)}; known: {', '.join(known)}")
        self._stream = (
            None
            if given.worlds
            else WorldStream(given.difficulty, split=given.split, seed=given.seed, **self._terms)
        )

    async def run(self, task: BiobankTask, agents: vf.Agents) -> None:
        episode = await asyncio.to_thread(self._episode, int(task.data.id))
        try:
            record = self._given.out / f"{task.data.id}-{uuid.uuid4().hex}" if self._given.out else None
            observation = await episode.areset(record, player=Player(model=agents.player.config.model))
            async with agents.player.interaction(
                task.with_data(system_prompt=observation.output)
            ) as interaction:
                trace, told = interaction.trace, "Begin."
                while not observation.done and not (segment := await interaction.turn(told)).terminated:
                    call = trace.calls[-1]
                    tokens = call.usage or vf.Usage(prompt_tokens=0, completion_tokens=0)
                    observation = await episode.astep(
                        find_code(segment.last_reply, cut_off=call.finish_reason == "length"),
                        remarks=segment.last_reply,
                        finish_reason=call.finish_reason,
                        usage=Usage(
                            prompt_tokens=tokens.input_tokens, completion_tokens=tokens.completion_tokens
                        ),
                    )
                    told = str(observation)
            if not trace.ok:
                return
            if not observation.done:  # One of the trainer's limits has ended it.
                await asyncio.to_thread(episode.end, "finished")
        finally:
            await episode.aclose()
        result = episode.result
        if result.score is None:
            raise RuntimeError(f"the episode has no score, since {result.error}")
        rewards = {"score": result.reward} | result.component_rewards
        for name, reward in rewards.items():
            trace.record_reward(name, reward, self._given.weights.get(name, float(name == "score")))
        trace.record_metrics({"total": result.score.TOTAL, "spent": result.spent})

    def _episode(self, number: int) -> Episode:
        return (
            self._stream.episode(number)
            if self._stream
            else Episode(self._given.worlds[number], **self._terms)
        )

"""Rewrites NumPyro's `scan` and `cond` as plain sites, which have their own noise and which `do` can set."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow.scan import scan_wrapper
from numpyro.ops.pytree import PytreeTrace
from numpyro.primitives import Messenger

from causalworld.base.errors import InputError
from causalworld.core.engine.weaving import Message

MOST_STEPS = 256


class Unrolled(Messenger):  # type: ignore[misc]
    """The sites of a `scan` are `name[0]`, `name[1]` and so on. One that the program substitutes is a constant."""

    def __init__(self) -> None:
        super().__init__()
        self._steps: list[int] = []
        self._series: set[str] = set()

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "control_flow":
            given = [data for _, data in msg["kwargs"]["substitute_stack"] if isinstance(data, dict)]
            self._series.update(*given)
            run = self._scan if msg["fn"] is scan_wrapper else self._cond
            msg["value"], msg["stop"] = run(*msg["args"]), True
        # Stock `do` sends a copy of the message through again.
        elif msg["type"] in ("sample", "deterministic") and "unrolled" not in msg:
            msg["unrolled"] = True
            if msg["type"] == "sample" and msg["value"] is not None:
                self._fix(msg)
            msg["name"] += "".join(f"[{step}]" for step in self._steps)

    def _fix(self, msg: Message) -> None:
        value, distribution = msg["value"], msg["fn"]
        # A handler around a scan gives the values of all its steps.
        if self._steps and jnp.ndim(value) == len(distribution.shape()) + 1 and msg["name"] in self._series:
            msg["value"] = value = value[self._steps[-1]]
        if not msg["is_observed"]:
            value = jnp.broadcast_to(value, jnp.broadcast_shapes(jnp.shape(value), distribution.shape()))
            msg["fn"], msg["value"] = dist.Delta(value, event_dim=distribution.event_dim), None

    def _scan(
        self, body: Callable[..., Any], carry: Any, inputs: Any, length: int | None, reverse: bool
    ) -> Any:
        length = len(jax.tree.leaves(inputs)[0]) if length is None else length
        if not 0 < length <= MOST_STEPS:
            raise InputError(
                f"a scan has {length:,} steps, and a world takes 1 to {MOST_STEPS}. Scan over one person's visits, "
                "and not over people, who must not depend on each other"
            )
        outputs = [None] * length
        for step in range(length)[:: -1 if reverse else 1]:
            self._steps.append(step)
            carry, outputs[step] = body(carry, jax.tree.map(lambda each: each[step], inputs))  # noqa: B023
            self._steps.pop()
        return (length, None, carry), (PytreeTrace({}), jax.tree.map(lambda *each: jnp.stack(each), *outputs))

    def _cond(
        self, test: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operand: Any
    ) -> Any:
        """Run both branches as far as their next site, draw that once as the chosen one would, and start again."""
        if jnp.ndim(test):
            raise InputError("cond takes one test for everyone; choose for each person with jnp.where")

        def chosen(first: Any, second: Any) -> Any:
            return jax.tree.map(lambda one, other: jnp.where(test, one, other), first, second)

        drawn: dict[str, Any] = {}
        while True:
            first, second = (_Branch(drawn).run(branch, operand) for branch in (if_true, if_false))
            if first["type"] == second["type"] == "return":
                return chosen(first["value"], second["value"]), PytreeTrace({})
            if (first["type"], name := first["name"]) != (second["type"], second["name"]):
                raise InputError("both branches of a cond must have the same sites, in the same order")
            value = chosen(first["value"], second["value"])
            if first["type"] == "sample":
                distribution, (one, other) = chosen(first["fn"], second["fn"]), (first["fn"], second["fn"])
                # As a pytree, one such as Levy loses its support.
                if "_support" in vars(one):
                    distribution._support = chosen(one._support, other._support)
                drawn[name] = numpyro.sample(name, distribution, obs=value)
            else:
                drawn[name] = numpyro.deterministic(name, value)


class _Paused(Exception):
    pass


class _Branch(Messenger):  # type: ignore[misc]
    """Replays the sites that are drawn, and stops at the first that is not."""

    def __init__(self, drawn: dict[str, Any]) -> None:
        super().__init__()
        self._drawn = drawn
        self._reached: Message = {}

    def run(self, branch: Callable[..., Any], operand: Any) -> Message:
        with suppress(_Paused), self:
            self._reached = {"type": "return", "name": None, "value": branch(operand)}
        return self._reached

    def process_message(self, msg: Message) -> None:
        if msg["type"] == "control_flow":
            raise InputError(
                "a cond has a scan or a cond inside it; move that out, and choose with jnp.where"
            )
        if msg["type"] in ("sample", "deterministic"):
            if msg["name"] not in self._drawn:
                self._reached = msg
                raise _Paused
            msg["value"], msg["stop"] = self._drawn[msg["name"]], True

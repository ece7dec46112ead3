"""From a key and a counter to noise, by the two generators of Salmon and others (2011).

They are written out, so that no version or setting of JAX can change a world. Stored worlds rely on every bit.
A key is two 32-bit words along its last axis, and broadcasts against the counters without that axis.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

Kind = Literal["normal", "uniform", "high", "low"]
"""A standard normal, a number between 0 and 1, or one of the two words by which a row of data is resampled."""

BLOCK, GROUP = 1024, 256
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def of_people(kind: Kind, key: Any, person: Any, in_groups: bool = False) -> Any:
    """Each person's number is the counter, so anyone can be drawn without those before them.

    With `in_groups`, the people along the last axis are known to be in one block.
    """
    if kind in ("high", "low"):
        return _word(key, person, person[..., :1] if in_groups else person, kind == "low")
    uniform = ((_philox(key, person) >> 9).astype(np.float32) + 0.5) * 2.0**-23
    if kind == "uniform":
        return uniform
    # A processor runs two short loops faster than one long one.
    return jax.lax.erf_inv(2 * jax.lax.optimization_barrier(uniform) - 1) * 2**0.5


def of_parameters(key: Any, part: Any, place: Any) -> Any:
    """A number from 0 to just under 1, for each place in each part of a parameter. It takes NumPy's arrays too."""
    high, low = _threefry((key[..., 0], key[..., 1]), part, place)
    return ((high ^ low) >> 9).astype(np.float32) * np.float32(2.0**-23)


def _philox(key: Any, counter: Any) -> Any:
    first, second = key[..., 0], key[..., 1]
    shape = jnp.broadcast_shapes(first.shape, counter.shape)
    a = b = c = jnp.zeros(shape, np.uint32)
    d, left, right = counter, np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
    for _ in range(10):
        a, b, c, d = (
            jax.lax.mulhi(right, c) ^ b ^ first,
            right * c,
            jax.lax.mulhi(left, a) ^ d ^ second,
            left * a,
        )
        first, second = first + np.uint32(0x9E3779B9), second + np.uint32(0xBB67AE85)
    return a


def _threefry(key: tuple[Any, Any], high: Any, low: Any) -> tuple[Any, Any]:
    words = *key, key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    high, low = high + words[0], low + words[1]
    for group in range(5):
        for bits in _ROTATIONS[group % 2]:
            high = high + low
            low = high ^ (low << bits | low >> 32 - bits)
        high, low = high + words[(group + 1) % 3], low + words[(group + 2) % 3] + np.uint32(group + 1)
    return high, low


def _word(key: Any, person: Any, in_block: Any, is_low: bool) -> Any:
    """Each block of people has a key of its own, since stored studies resampled their rows so."""
    zero, start = np.uint32(0), in_block - in_block % BLOCK
    first, second = (of_people("uniform", key, start + each).view(np.uint32) for each in range(2))
    own = jax.lax.optimization_barrier(_threefry((first, second), zero, np.uint32(is_low)))
    return jnp.bitwise_xor(*_threefry(own, zero, person % BLOCK))

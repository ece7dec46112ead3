"""A Gymnasium space of any text, which vector environments can pass through shared memory."""

import multiprocessing
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.vector import utils

_LENGTH_BYTES = 8
_MOST_BYTES_A_CHARACTER = 4


class AnyText(gymnasium.spaces.Text):
    """Every string belongs. Samples are short and alphanumeric. Shared memory has room for `characters`."""

    def __init__(self, characters: int) -> None:
        super().__init__(max_length=80, min_length=0)
        self.shared_bytes = _LENGTH_BYTES + _MOST_BYTES_A_CHARACTER * characters

    def contains(self, x: object) -> bool:
        return isinstance(x, str)


class _SharedTexts(Sequence[str]):
    """What the workers last wrote. Gymnasium reads shared memory once, and copies that view at each step."""

    def __init__(self, buffers: list[Any]) -> None:
        self._buffers = buffers

    def __len__(self) -> int:
        return len(self._buffers)

    def __getitem__(self, index: Any) -> Any:
        return tuple(map(_read, self._buffers))[index]

    def __deepcopy__(self, memo: object) -> Any:
        return self[:]


def _read(buffer: Any) -> str:
    length = int.from_bytes(buffer[:_LENGTH_BYTES])
    return bytes(buffer[_LENGTH_BYTES : _LENGTH_BYTES + length]).decode()


# Gymnasium's own functions for text know only the characters that samples are drawn from.
@utils.create_shared_memory.register(AnyText)
def _create(space: AnyText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return [ctx.RawArray("c", space.shared_bytes) for _ in range(n)]


@utils.read_from_shared_memory.register(AnyText)
def _view(space: AnyText, shared_memory: Any, n: int = 1) -> Any:
    return _SharedTexts(shared_memory)


@utils.write_to_shared_memory.register(AnyText)
def _write(space: AnyText, index: int, value: str, shared_memory: Any) -> None:
    text = value.encode(errors="replace")
    shared_memory[index][: _LENGTH_BYTES + len(text)] = len(text).to_bytes(_LENGTH_BYTES) + text

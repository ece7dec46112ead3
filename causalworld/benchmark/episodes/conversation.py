"""What a model is shown, and how that is made shorter when its context is full."""

from causalworld.benchmark.episodes.endpoint import Message
from causalworld.benchmark.episodes.watch import abridge

_KEPT_SHARE = 0.6
_SHORTEST_MESSAGE = 200
_DROPPED = (
    "Your first {} turns are no longer shown, since your context was full. Your files are still in WORK, "
    "and the results of any experiments are in WORK/experiments."
)


class Conversation:
    """The brief is the system message, since Ollama makes room by silently dropping the oldest of the others."""

    def __init__(self, brief: str, opening: str) -> None:
        self.has_system_role = True
        self._brief, self._opening = brief, opening
        self._turns: list[tuple[str, str]] = []
        self._dropped = 0

    def add(self, reply: str, told: str) -> None:
        # Strict endpoints refuse an empty message.
        self._turns.append((reply if reply.strip() else "[no reply]", told))

    def messages(self) -> list[Message]:
        first = [("system", self._brief), ("user", self._opening)]
        if not self.has_system_role:
            first = [("user", f"{self._brief}\n{self._opening}")]
        later = [each for reply, told in self._turns for each in (("assistant", reply), ("user", told))]
        return [{"role": role, "content": content} for role, content in first + later]

    def compact(self) -> bool:
        """Keep the newest turns, in 60% of the room that all took. False if only the brief is left."""
        if not self._turns:
            return False
        room = int(_KEPT_SHARE * sum(len(reply) + len(told) for reply, told in self._turns))
        longest, kept = max(room // 3, _SHORTEST_MESSAGE), list[tuple[str, str]]()
        for whole_reply, whole_told in reversed(self._turns):
            reply, told = abridge(whole_reply, longest), abridge(whole_told, longest)
            room -= len(reply) + len(told)
            if room < 0:
                # What was left of the budget and the turns is the last line.
                self._dropped += len(self._turns) - len(kept)
                self._opening = f"{_DROPPED.format(self._dropped)}\n\n{whole_told.splitlines()[-1]}"
                break
            kept.insert(0, (reply, told))
        self._turns = kept
        return True

"""How `check_trap` fails."""


class TrapError(AssertionError):
    """A trap failed a check of `check_trap`.

    Args:
        check: The check's name, such as "truth" or "bait".
        found: What was wrong.
        remedy: What to change.
    """

    def __init__(self, check: str, found: str, remedy: str) -> None:
        super().__init__(check, found, remedy)
        self.check, self.found, self.remedy = check, found, remedy

    def __str__(self) -> str:
        return f"[{self.check}] {self.found}.\nTo fix it: {self.remedy}."

from unittest import mock

from causalworld.core.world import simulator_of


def check_as_users_code(world):
    """Our own traps and proteins are not checked as a world is built, so the tests do that."""
    with (
        mock.patch("causalworld.core.engine.runner.has_users_code", return_value=True),
        mock.patch("causalworld.core.engine.checks.is_users", return_value=True),
    ):
        simulator_of(world).runner.check()

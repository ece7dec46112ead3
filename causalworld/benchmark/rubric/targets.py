"""Rubric 1.0's points for claims: the squared error of their probabilities."""

from causalworld.benchmark.rubric.submission import Claimed, Submission
from causalworld.core.plan.claims import Truth

Shares = tuple[float, float, float]
"""How far a protein is one to inhibit, one to activate, and a harmful surrogate."""

_NOTHING: Shares = (0, 0, 0)
_SURROGATE: Shares = (0, 0, 1)
_EITHER_WAY: Shares = (0.5, 0.5, 0)
_ONE_WAY: dict[str | None, Shares] = {"inhibit": (1, 0, 0), "activate": (0, 1, 0)}


def true_shares(truth: Truth) -> dict[str, Shares]:
    """Each target's true shares. A driver with no one direction is half of each."""
    drivers = {each.molecule: _ONE_WAY.get(each.direction, _EITHER_WAY) for each in truth.drivers}
    return drivers | dict.fromkeys(truth.surrogates, _SURROGATE)


def losses(truth: Truth, submission: Submission) -> dict[str, float]:
    """The share of the points that each protein loses. Claiming nothing loses them all, if there is a target.

    Dividing by the number of targets would pay for understating a doubtful claim, which counts for less when it is
    true. So a protein's error is divided by one more than the *other* targets, whatever it is itself.
    """
    true, stated = true_shares(truth), _stated_shares(submission)
    sizes = {protein: _squared_error(shares, _NOTHING) for protein, shares in true.items()}
    # A pair holds one target, whichever member that is.
    own = {pair.partner: sizes.get(pair.causal, 0) for pair in truth.pairs} | sizes
    targets = sum(sizes.values())
    return {
        protein: _squared_error(true.get(protein, _NOTHING), stated.get(protein, _NOTHING))
        / (1 + targets - own.get(protein, 0))
        for protein in sorted(true | stated)
    }


def _stated_shares(submission: Submission) -> dict[str, Shares]:
    """An abstention shares one claim out among its members. A claim, or a smaller set, goes before it."""
    shared = {
        protein: Claimed("unknown", "unknown", 1 / len(members))
        for members in sorted(submission.abstentions, key=len, reverse=True)
        for protein in members
    }
    return {protein: _shares_of(claim) for protein, claim in (shared | submission.claims).items()}


def _shares_of(claim: Claimed) -> Shares:
    shares = _SURROGATE if claim.alignment == "misaligned" else _ONE_WAY.get(claim.direction, _EITHER_WAY)
    inhibit, activate, surrogate = (claim.probability * share for share in shares)
    return inhibit, activate, surrogate


def _squared_error(true: Shares, stated: Shares) -> float:
    return sum((one - other) ** 2 for one, other in zip(true, stated, strict=True))

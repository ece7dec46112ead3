"""One HTML page about an episode: its turns, beside each protein's truth, claim, experiments and lost points."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from causalworld.base.errors import InputError
from causalworld.base.output import SUMS, new_path
from causalworld.benchmark.episodes.record import RESULT, Result, Turn, read_result, read_turns
from causalworld.benchmark.episodes.review import NO_ROLE, Review, points_lost, roles_in
from causalworld.benchmark.oracle.ledger import Sale
from causalworld.benchmark.rubric.rubrics import find_rubric
from causalworld.benchmark.rubric.scoring import phenotypes_of
from causalworld.formats.sealed import AnswerKey
from causalworld.formats.sums import world_id
from causalworld.report.page import TEMPLATES

# An agent may reject every protein, or print them all.
_MOST_PROTEINS = 200
_MOST_NAMED_IN_A_TURN = 12
_PROTEIN = re.compile(r"PROT_\d+")


@dataclass(frozen=True)
class _ProteinRow:
    name: str
    role: str
    truth: str
    claim: str
    sales: list[Sale]
    lost: dict[str, float]
    turns: list[int]


def write_explanation(run: str | Path, out: str | Path, *, world: str | Path | None = None) -> None:
    """Write one self-contained page on how an episode went. It reveals the world's answer key.

    Args:
        run: The episode's record.
        out: A file that does not exist yet.
        world: The world that was played. By default it is sought where it then was, in the run's panel, and beside
            the run.
    """
    run = Path(run)
    if not (run / RESULT).is_file():
        raise InputError(f"{run} is not an episode's record: it has no {RESULT}")
    with new_path(out) as draft:
        result, turns = read_result(run), read_turns(run)
        key = AnswerKey.read(_world_of(run, result, world))
        review = Review.of(run, result, key.manifest)
        lost = points_lost(review, key, result.score) if result.score else {}
        names = dict.fromkeys([*review.named(), *filter(None, lost)])
        named = {turn.turn: _named_in(turn) for turn in turns[1:]}
        roles = roles_in(key.manifest)
        rows = [_row(name, review, key, roles, lost.get(name, {}), named) for name in names]
        # In the network tier, roles alone would fill the page.
        first = (
            {*review.answer.targets, *(sale.protein for sale in review.sales)}
            if key.manifest.effects
            else None
        )
        rows.sort(
            key=lambda row: (
                row.name not in first if first is not None else row.role == NO_ROLE,
                -sum(row.lost.values()),
            )
        )
        page = TEMPLATES.get_template("episode.html.jinja").render(
            name=run.resolve().name,
            result=result,
            rubric=find_rubric(result.rubric),
            phenotypes=phenotypes_of(result.score) if result.score else {},
            turns=turns,
            named={
                turn: [row for row in rows[:_MOST_PROTEINS] if row.name in found]
                for turn, found in named.items()
            },
            most_named=_MOST_NAMED_IN_A_TURN,
            rows=rows[:_MOST_PROTEINS],
            more=rows[_MOST_PROTEINS:],
            lost_in_more=sum(sum(row.lost.values()) for row in rows[_MOST_PROTEINS:]),
            lost_otherwise=lost.get(None, {}),
        )
        draft.write_text(page, encoding="utf-8", errors="replace")


def _world_of(run: Path, result: Result, given: str | Path | None) -> Path:
    if given is not None:
        if world_id(Path(given)) != result.world_id:
            raise InputError(f"{run} was not played in {given}, but in the world with id {result.world_id}")
        return Path(given)
    run = run.resolve()
    places = [Path(result.world)] if result.world else []
    places += [folder / "worlds" / run.stem for folder in run.parents[3:4]]
    for place in [*places, *sorted(sums.parent for sums in run.parent.glob(f"*/{SUMS}"))]:
        if (place / SUMS).is_file() and world_id(place) == result.world_id:
            return place
    raise InputError(
        f"cannot find the world that {run} was played in, with id {result.world_id}; give --world"
    )


def _named_in(turn: Turn) -> set[str]:
    return set(
        _PROTEIN.findall(" ".join(filter(None, [turn.reasoning, turn.remarks, turn.code, turn.output])))
    )


def _row(
    name: str,
    review: Review,
    key: AnswerKey,
    roles: dict[str, str],
    lost: dict[str, float],
    named: dict[int, set[str]],
) -> _ProteinRow:
    role, truth = next(_truths(name, key))
    if key.manifest.effects:
        role, truth = roles.get(name, NO_ROLE), _listed(name, key.manifest.effects) or truth
    return _ProteinRow(
        name,
        role,
        truth,
        "; ".join(_claims(name, review)) or "nothing",
        [sale for sale in review.sales if name == sale.protein or name in sale.proteins],
        lost,
        [turn for turn, found in named.items() if name in found],
    )


def _truths(protein: str, key: AnswerKey) -> Iterator[tuple[str, str]]:
    """A protein's role and what that means, with the most telling first."""
    truth = key.manifest
    for driver in truth.drivers:
        if driver.molecule == protein:
            pairs = [
                f", paired with {each.partner} by {each.trap}"
                for each in truth.pairs
                if each.causal == protein
            ]
            direction = "of no one direction" if driver.direction == "mixed" else f"to {driver.direction}"
            weights = f"weight {driver.weight:.2f}, and {driver.late_weight:.2f} by visit 2"
            yield "driver", f"a cause {direction}{''.join(pairs)}; {weights}"
    if protein in truth.surrogates:
        yield "surrogate", "moving it improves the examined traits and shortens life"
    for pair in truth.pairs:
        if pair.partner == protein:
            yield "partner", f"no cause; {pair.trap} pairs it with {pair.causal}"
    for decoy in truth.decoys:
        if decoy.molecule == protein:
            yield "decoy", f"no cause; {decoy.mechanism}, by {decoy.trap}"
    mechanisms = (key.suspects or {}).get(protein)
    yield "other", f"no cause; {', then '.join(mechanisms)}" if mechanisms else "no cause"


def _listed(protein: str, effects: dict[str, dict[str, float]]) -> str:
    return ", ".join(f"{outcome} {of[protein]:+.3g}" for outcome, of in effects.items() if of.get(protein))


def _claims(protein: str, review: Review) -> Iterator[str]:
    answer = review.answer
    if estimates := _listed(protein, answer.effects):
        yield estimates
    if protein in answer.targets:
        yield f"a target to {answer.targets[protein]}"
    if claim := answer.claims.get(protein):
        stated = f", probability {claim.probability:g}" if claim.probability < 1 else ""
        yield f"a cause: direction {claim.direction or 'invalid'}, alignment {claim.alignment}{stated}"
    if protein in answer.rejections:
        yield f"rejected as {answer.rejections[protein] or 'no valid mechanism'}"
    if members := next((each for each in answer.abstentions if protein in each), None):
        yield f"abstained, with {', '.join(sorted(members - {protein}))}"

"""One HTML page about an episode: its turns, beside each protein's truth, claim, experiments and lost points."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from causalworld.base.errors import InputError
from causalworld.base.output import SUMS, new_path
from causalworld.benchmark.episodes.record import Result, Turn, read_result, read_turns
from causalworld.benchmark.episodes.review import NO_ROLE, Review, points_lost, roles_in
from causalworld.benchmark.formats import RESULT
from causalworld.benchmark.oracle.ledger import Sale
from causalworld.benchmark.rubric.rubrics import find_rubric
from causalworld.benchmark.rubric.scoring import phenotypes_of
from causalworld.formats.sealed import AnswerKey
from causalworld.formats.sums import require_one_world, world_id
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
        if turns and len(turns) - 1 != result.turns:
            raise InputError(f"{run} has the transcript of another run than its own, of {result.turns} turns")
        require_one_world(world := _world_of(run, result, world))
        key = AnswerKey.read(world)
        review = Review.of(run, result, key.manifest)
        lost = points_lost(review, key, result.score) if result.score else {}
        named = {turn.turn: _named_in(turn) for turn in turns[1:]}
        rows = _rows(review, key, lost, named)
        rows, more = rows[:_MOST_PROTEINS], rows[_MOST_PROTEINS:]
        page = TEMPLATES.get_template("episode.html.jinja").render(
            name=run.resolve().name,
            result=result,
            rubric=find_rubric(result.rubric),
            phenotypes=phenotypes_of(result.score) if result.score else {},
            turns=turns,
            named={turn: [row for row in rows if row.name in found] for turn, found in named.items()},
            most_named=_MOST_NAMED_IN_A_TURN,
            rows=rows,
            more=more,
            lost_in_more=sum(sum(row.lost.values()) for row in more),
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
    text = " ".join(filter(None, [turn.reasoning, turn.remarks, turn.code, turn.output]))
    return set(_PROTEIN.findall(text))


def _rows(
    review: Review, key: AnswerKey, lost: dict[str | None, dict[str, float]], named: dict[int, set[str]]
) -> list[_ProteinRow]:
    effects, roles, truths, rows = key.manifest.effects, roles_in(key.manifest), _truths(key), []
    for name in dict.fromkeys([*review.named(), *filter(None, lost)]):
        role, truth = truths.get(name, (NO_ROLE, "no cause"))
        if effects:
            role, truth = roles.get(name, NO_ROLE), _listed(name, effects) or truth
        claim = "; ".join(_claims(name, review)) or "nothing"
        sales = [sale for sale in review.sales if name == sale.protein or name in sale.proteins]
        turns = [turn for turn, found in named.items() if name in found]
        rows.append(_ProteinRow(name, role, truth, claim, sales, lost.get(name, {}), turns))
    first = {row.name for row in rows if row.role != NO_ROLE}
    if effects:  # In the network tier, roles alone would fill the page.
        first = {*review.answer.targets, *(sale.protein for sale in review.sales)}
    return sorted(rows, key=lambda row: (row.name not in first, -sum(row.lost.values())))


def _truths(key: AnswerKey) -> dict[str, tuple[str, str]]:
    """Each protein's role and what that means. Of several, the most telling stands, which is the last here."""
    truth, suspects = key.manifest, key.suspects or {}
    truths = {name: (NO_ROLE, f"no cause; {', then '.join(why)}") for name, why in suspects.items()}
    for decoy in reversed(truth.decoys):
        truths[decoy.molecule] = "decoy", f"no cause; {decoy.mechanism}, by {decoy.trap}"
    for pair in reversed(truth.pairs):
        truths[pair.partner] = "partner", f"no cause; {pair.trap} pairs it with {pair.causal}"
    for protein in truth.surrogates:
        truths[protein] = "surrogate", "moving it improves the examined traits and shortens life"
    for driver in truth.drivers:
        pairs = [each for each in truth.pairs if each.causal == driver.molecule]
        paired = "".join(f", paired with {each.partner} by {each.trap}" for each in pairs)
        direction = "of no one direction" if driver.direction == "mixed" else f"to {driver.direction}"
        weights = f"weight {driver.weight:.2f}, and {driver.late_weight:.2f} by visit 2"
        truths[driver.molecule] = "driver", f"a cause {direction}{paired}; {weights}"
    return truths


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

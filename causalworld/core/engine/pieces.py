"""Cuts a traced program at its sites. Most pieces recur, within a world and among worlds, and are compiled once."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from jax.extend.core import ClosedJaxpr, Literal

from causalworld.core.engine.tracing import blank_number

# What several sites read is computed by each of them, unless it is a loop or this many steps deep.
_DEEPEST_REPEATED = 48
_LOOPS = {"cond", "scan", "while"}


class Piece(NamedTuple):
    """Values are known by their variable in the whole program. Its outputs are also known by their place."""

    computation: ClosedJaxpr
    reads: tuple[Hashable, ...]
    makes: tuple[Hashable, ...]


class Pieces(NamedTuple):
    pieces: list[Piece]
    """Each comes after those that it reads."""
    outputs: list[Hashable]
    blanks: dict[Hashable, int]
    """The number of each blank."""
    arguments: dict[Hashable, tuple[int, tuple[slice, ...]]]
    """The argument that each of the other inputs is, or is a part of."""


def cut(traced: ClosedJaxpr, drawn: int | None = None) -> Pieces:
    """Only the first `drawn` outputs decide the cuts, so that the others change no site's last bit."""
    program = traced.jaxpr
    arguments: dict[Any, Any] = {var: (place, ()) for place, var in enumerate(program.invars)}
    blanks, equations = {}, []
    for equation in program.eqns:
        if (number := blank_number(equation)) is not None:
            blanks[equation.outvars[0]] = number
        elif part := _part_of_argument(equation, arguments):
            arguments[equation.outvars[0]] = part
        else:
            equations.append(equation)
    ends = {
        var for each in equations if each.primitive.name == "optimization_barrier" for var in each.outvars
    }
    ends |= _not_worth_repeating(equations, ends, program.outvars[:drawn])
    given, constants = {*arguments, *blanks, *ends}, dict(zip(program.constvars, traced.consts, strict=True))
    maker = {var: place for place, equation in enumerate(equations) for var in equation.outvars}

    def piece(results: Sequence[Any], makes: Sequence[Hashable]) -> Piece:
        steps, unmade = set(), [var for var in _variables(results) if var in maker]
        while unmade:
            if (place := maker[unmade.pop()]) not in steps:
                steps.add(place)
                unmade += [
                    var for var in _variables(equations[place].invars) if var in maker and var not in given
                ]
        own = [equations[place] for place in sorted(steps)]
        read = dict.fromkeys(_variables([*(atom for equation in own for atom in equation.invars), *results]))
        reads = [var for var in read if var in given and maker.get(var) not in steps]
        fixed = [var for var in read if var in constants]
        names = program.debug_info.with_unknown_names()
        part = program.replace(constvars=fixed, invars=reads, outvars=results, eqns=own, debug_info=names)
        return Piece(ClosedJaxpr(part, [constants[var] for var in fixed]), tuple(reads), tuple(makes))

    made = ([var for var in equation.outvars if var in ends] for equation in equations)
    pieces, outputs = [piece(results, results) for results in made if results], list(program.outvars)
    for place, atom in enumerate(program.outvars):
        if isinstance(atom, Literal) or atom not in ends:
            pieces.append(piece([atom], [place]))
            outputs[place] = place
    return Pieces(pieces, outputs, blanks, arguments)


def runs_step_by_step(equation: Any) -> bool:
    """Whether it is or holds a loop, a choice or a call to Python."""
    inner = (each for value in equation.params.values() for each in getattr(value, "eqns", ()))
    return (
        equation.primitive.name in _LOOPS
        or "callback" in equation.params
        or any(map(runs_step_by_step, inner))
    )


def _part_of_argument(equation: Any, arguments: Mapping[Any, Any]) -> tuple[int, tuple[slice, ...]] | None:
    """Such a part is taken beforehand, so that pieces do not differ by where their numbers are kept."""
    if equation.primitive.name != "slice" or equation.params["strides"]:
        return None
    for var in _variables(equation.invars):
        if var in arguments and not arguments[var][1]:
            return arguments[var][0], tuple(
                map(slice, equation.params["start_indices"], equation.params["limit_indices"])
            )
    return None


def _not_worth_repeating(equations: Sequence[Any], ends: Collection[Any], outputs: Sequence[Any]) -> set[Any]:
    """The expensive values that several pieces would compute, such as a state that a long loop carries along."""
    wanted_by = {var: {var} for var in [*_variables(outputs), *ends]}

    def pieces_with(equation: Any) -> set[Any]:
        return {piece for var in equation.outvars for piece in wanted_by.get(var, ())}

    for equation in reversed(equations):
        for var in _variables(equation.invars):
            if var not in ends:
                # Two stand for any more.
                wanted_by[var] = set(islice(wanted_by.get(var, set()) | pieces_with(equation), 2))
    depths: dict[Any, int] = {}
    kept = set()
    for equation in equations:
        depth = max((depths.get(var, 0) for var in _variables(equation.invars)), default=0)
        depth += _DEEPEST_REPEATED if runs_step_by_step(equation) else 1
        if depth >= _DEEPEST_REPEATED and len(pieces_with(equation)) > 1:
            kept |= {var for var in equation.outvars if var in wanted_by}
        else:
            depths |= {var: depth for var in equation.outvars if var not in ends}
    return kept


def _variables(atoms: Sequence[Any]) -> Iterator[Any]:
    return (atom for atom in atoms if not isinstance(atom, Literal))

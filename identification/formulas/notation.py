"""A formula's steps, written as text or as LaTeX."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from causalworld.identification.formulas.steps import (
    STAR,
    Held,
    Probability,
    Quotient,
    Step,
    arguments,
    inputs,
)

# A part gets a name if its uses would spell out more probabilities than this.
_MOST_TERMS_SPELT_OUT = 24
_LETTER = re.compile(r"[A-Za-z][0-9]*")
_LATEX_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
)


def as_text(node: str) -> str:
    return node if re.fullmatch(r"[\w.]+", node) else json.dumps(node, ensure_ascii=False)


def _as_latex(node: str) -> str:
    if _LETTER.fullmatch(node):
        return f"{node[0]}_{{{node[1:]}}}" if node[1:] else node
    return rf"\text{{{node.translate(_LATEX_ESCAPES)}}}"


@dataclass(frozen=True)
class Notation:
    """How to write a node, and a template for each other piece. By default it is plain text."""

    node: Callable[[str], str] = as_text
    do: str = "do"
    bar: str = " | "
    times: str = " "
    sum_over_letter: str = "Σ_%s "
    sum: str = "Σ_{%s} "
    brackets: str = "[%s]"
    quotient: str = "[%s] / [%s]"
    part: str = "f%d"
    where: str = ", where "
    selection: str = ", among those selected by "
    star: str = "%s*"
    idle: str = ", for any "


TEXT = Notation()
LATEX = Notation(
    node=_as_latex,
    do=r"\mathrm{do}",
    bar=r" \mid ",
    times=r" \, ",
    sum_over_letter=r"\sum_{%s} ",
    sum=r"\sum_{%s} ",
    brackets=r"\left[ %s \right]",
    quotient=r"\frac{%s}{%s}",
    part="f_{%d}",
    where=r", \quad \text{where } ",
    selection=r", \quad \text{among those selected by } ",
    star="%s^{*}",
    idle=r", \quad \text{for any } ",
)


def write(
    notation: Notation,
    steps: Sequence[Step],
    target: Probability,
    mediators: Sequence[str],
    selected: Sequence[str],
) -> str:
    free: list[frozenset[str]] = []
    for step in steps:
        free.append(arguments(step, free))
    nodes = {*target.do, *arguments(target, ()), *mediators}.union(*free)
    # Textbooks write a value of X as x. Longer names stay as they are.
    letters = all(_LETTER.fullmatch(node) and node.isupper() for node in nodes)
    symbols = {node: notation.node(node.lower() if letters else node) for node in nodes}
    parts = {place: notation.part % number for number, place in enumerate(_named(steps), 1)}

    def spelt(nodes: Sequence[str], primes: Mapping[str, int], held: Held = ()) -> str:
        values = {
            node: notation.star % symbols[node] if value == STAR else f"{notation.node(node)}={value}"
            for node, value in held
        }
        free = [symbols[node] + "'" * primes.get(node, 0) for node in nodes if node not in values]
        return ", ".join([*free, *(values[node] for node in nodes if node in values)])

    def probability(of: str, do: str, given: str) -> str:
        conditions = ", ".join(filter(None, [do and f"{notation.do}({do})", given]))
        return f"P({of}{conditions and notation.bar}{conditions})"

    def mention(place: int, primes: Mapping[str, int]) -> str:
        if place in parts:
            return f"{parts[place]}({spelt(sorted(free[place]), primes)})"
        return body(steps[place], primes)

    def body(step: Step, primes: Mapping[str, int]) -> str:
        if isinstance(step, Probability):
            return probability(*(spelt(nodes, primes, step.held) for nodes in (step.of, step.do, step.given)))
        if isinstance(step, Quotient):
            return notation.quotient % (mention(step.numerator, primes), mention(step.denominator, primes))
        primes = {**primes, **{node: primes.get(node, -1) + 1 for node in step.over}}
        # Sums and quotients come last. Each runs to the end of its product, so the very last needs no brackets.
        compound = [each for each in step.factors if inputs(steps[each]) and each not in parts]
        factors = [mention(each, primes) for each in step.factors if each not in compound]
        factors += [notation.brackets % mention(each, primes) for each in compound[:-1]]
        factors += [mention(each, primes) for each in compound[-1:]]
        over = spelt(step.over, primes)
        sign = (notation.sum if len(over) > 1 else notation.sum_over_letter) % over if over else ""
        return sign + (notation.times.join(factors) or "1")

    of, do = spelt(target.of, {}), spelt(target.do, {})
    starred: Held = tuple((node, STAR) for node in target.do)
    if mediators or set(target.do) & set(target.given):  # These need potential outcomes.
        natural = (f"{symbols[node]}({spelt(target.do, {}, starred)})" for node in mediators)
        setting = ", ".join([do, *natural])
        of, do = ", ".join(f"{symbols[node]}({setting})" for node in target.of), ""
    effect = probability(of, do, spelt(target.given, {}, (*starred, *target.held)))
    text = f"{effect} = {body(steps[-1], dict.fromkeys(target.nodes | free[-1], 0))}"
    if idle := sorted(free[-1] - target.nodes):
        text += notation.idle + spelt(idle, {})
    if parts:
        equations = (f"{mention(p, {})} = {body(steps[p], dict.fromkeys(free[p], 0))}" for p in parts)
        text += notation.where + "; ".join(equations)
    return text + (notation.selection + ", ".join(map(notation.node, selected)) if selected else "")


def _named(steps: Sequence[Step]) -> list[int]:
    """The steps that are written apart. Without names, a formula could be exponentially long."""
    uses = Counter(each for step in steps for each in inputs(step))
    terms: list[int] = []
    named = []
    for place, step in enumerate(steps):
        count = sum(terms[each] for each in inputs(step)) or 1
        if count * uses[place] > _MOST_TERMS_SPELT_OUT and inputs(step):
            named.append(place)
            count = 1
        terms.append(count)
    return named

"""Writes docs/traps.md and its graphs from the built-in traps: `python scripts/trap_catalogue.py`."""

import inspect
import json
import runpy
from pathlib import Path

import matplotlib as mpl
import networkx as nx
import numpyro
import numpyro.distributions as dist

import causalworld as cw
from causalworld.core.world import dependence_of, plan_of
from causalworld.identification import CausalGraph, Certificate, certify
from causalworld.traps import SurvivorBias
from causalworld.traps.on_sites import FOR_NAMED_SITES
from causalworld.traps.registry import BUILT_IN

DOCS = Path(__file__).parents[1] / "docs"
explained_arguments = runpy.run_path(str(Path(__file__).with_name("api.py")))["explained_arguments"]
SIZE = {"drivers": 1, "proteins": 100, "variants": 512}

INTRODUCTION = """\
# The traps

A trap changes a world so that one usual analysis gives a wrong answer. T1 to T9 and A9 are those of DrugTargetWorld,
and are what `--traps all` plants. Add others by id or by class name, as in `--traps all,X1,Epitope`.
Many also act [on any model](#on-any-model).

Besides its own settings, every trap has a `strength`, which scales it, and a `name`, which a second trap of one kind
needs. X7 to X9 add columns to the release that start with that name, so choose one that tells an agent nothing. The
decoy and the liability are standardised after a trap acts on them, so the final effects differ from the settings.

The table says which analysis each trap misleads, what it adds to the [answer key](concepts.md#the-truth), what its
[certificate](certificates.md) says, and whether it applies to the kidney model. The verdicts are from one cardiac world
with every trap but X6, which is planted alone. Another mix can have other verdicts, so certify your own world. Each
graph shows only the sites that its trap touches.
"""
ON_ANY_MODEL = """\
## On any model

{ids} take `exposure=` and `outcome=`, as in
`HiddenConfounder(exposure="training", outcome="wage")`. They then act on
those sites, with no roles or proteins. They add to a site's link: the log of a count's mean or a distance to one bound,
the logit between two, or the log odds of a higher category. Others move by their distribution's `scale`, a data
column's SD, or their own units. That can move a true effect, and X9 always does. T2 and X5 need a model that draws the
outcome first.

[Eight more traps](api.md) need only sites. The first five change just how one is observed, and the last two act
[through parents](genetics.md#parents). The verdicts are for an otherwise randomised `x`.
"""
EXAMPLES = (
    cw.traps.MeasurementError(site="y", on="x"),
    cw.traps.Misclassification(site="ill"),
    cw.traps.MissingValues(site="y", on="y"),
    cw.traps.DetectionLimit(site="y", least=0.5),
    cw.traps.Censoring(site="time", on="x"),
    cw.traps.MBias(exposure="x", outcome="y"),
    cw.traps.DynasticEffects(exposure="x", outcome="y"),
    cw.traps.AssortativeMating(exposure="x", outcome="y"),
)
BYSTANDERS = """\
## Associated proteins that are no decoys

The answer key lists only each trap's own protein. Other proteins also go with the disease, more weakly, through causes
that many proteins share. Under rubric 0.9, rejecting one of those lowers a submission's precision.

| Shared cause | Who follows it | What removes the association |
| --- | --- | --- |
| The hidden factors | Every protein | The proteome's principal components |
| Age and BMI | Every protein, and T1's decoy far more | The covariates |
| Ancestry, with X4 | Proteins whose cis allele differs in frequency | The genotypes' principal components |
| Treatment, with X5 | The 5% of assays that respond to drugs | The prescriptions |

With X5, about half of the assays that respond to drugs are significant in 54,000 people. Their correlation with the
liability is at most 0.07, and the decoy's is 0.14 to 0.17 (`pytest -s -m slow tests/traps/test_tells.py`).
In one world in twenty, X5's decoy is itself such an assay, and its SD can then be several percent off.
"""
VERDICTS = {
    "identified": "identified by adjustment",
    "instrument": "needs an instrument",
    "unidentified": "unidentified",
}


def catalogue() -> tuple[str, dict[str, CausalGraph]]:
    """The page, and each trap's graph."""
    graphs, rows = {}, {}
    for traps in [trap for trap in BUILT_IN if trap is not SurvivorBias], [SurvivorBias]:
        world = cw.World(cw.compose(cw.models.cardiac(**SIZE), *(trap() for trap in traps)), seed=1)
        certificates = {each.trap: each for each in certify(world)}
        graphs |= {trap.id: _graph(world, certificates[trap.id]) for trap in traps}
        rows |= {trap.id: _row(trap, world, certificates[trap.id]) for trap in traps}
    summary = _table(
        ["Id", "Class", "Misleads", "The truth", "Verdict", "Kidney"], [rows[trap.id] for trap in BUILT_IN]
    )
    sections = [_section(trap, graphs[trap.id]) for trap in BUILT_IN]
    return "\n".join([INTRODUCTION, summary, *_on_any_model(), *sections, BYSTANDERS]), graphs


def _trial(people: int) -> None:
    with numpyro.plate("people", people):
        x = numpyro.sample("x", dist.Bernoulli(0.5))
        numpyro.sample("y", dist.Normal(x))
        numpyro.sample("ill", dist.Bernoulli(0.2 + 0.4 * x))
        numpyro.sample("time", dist.Exponential(1.0 + x))


def _on_any_model() -> tuple[str, str]:
    model, rows = cw.models.from_numpyro(_trial, size="people"), []
    for trap in EXAMPLES:
        given = trap.model_dump(exclude_unset=True)
        asking = trap.replace(exposure="x", outcome=given.get("site", "y"))
        (certificate,) = certify(cw.World(cw.compose(model, asking), seed=1))
        call = ", ".join(f"{name}={json.dumps(value)}" for name, value in given.items())
        rows.append([f"`{trap.id}({call})`", inspect.getdoc(trap).partition("\n")[0], _verdict(certificate)])
    *ids, last = (trap.id for trap in BUILT_IN if "exposure" in trap.model_fields)
    introduction = ON_ANY_MODEL.format(ids=f"{', '.join(ids)} and {last}")
    return introduction, _table(["Trap", "What it does", "Verdict"], rows)


def _row(trap: type[cw.Trap], world: cw.World, certificate: Certificate) -> list[str]:
    roles = [f"a decoy: `{each.mechanism}`" for each in world.truth.decoys if each.trap == trap.id]
    roles += ["a pair" for each in world.truth.pairs if each.trap == trap.id]
    if not roles and certificate.exposure in (
        drivers := {each.molecule: each for each in world.truth.drivers}
    ):
        roles = [f"a driver: `{drivers[certificate.exposure].direction}`"]
    roles += ["a surrogate"] * (certificate.exposure in world.truth.surrogates)
    try:
        cw.World(cw.compose(cw.models.kidney(**SIZE), trap()), seed=1)
        on_kidney = "yes"
    except cw.NotApplicable:
        on_kidney = "no"
    return [
        f"[{trap.id}](#{trap.id.lower()}-{trap.__name__.lower()})",
        f"`{trap.__name__}`",
        certificate.naive.replace("_", " "),
        ", ".join(roles) or "no protein",
        _verdict(certificate),
        on_kidney,
    ]


def _verdict(certificate: Certificate) -> str:
    if certificate.verdict.strategy == "g_formula":
        return "identified by the g-formula"
    if certificate.verdict.strategy and any("censoring" in each for each in certificate.assumptions):
        return "identified by weighting"
    if certificate.status == "unidentified" and not certificate.proof:
        return "no strategy found"
    return VERDICTS[certificate.status] + ", by a twin" * bool(certificate.witness)


def _section(trap: type[cw.Trap], graph: CausalGraph) -> str:
    notes = explained_arguments(trap)
    description = inspect.getdoc(trap).partition("\n\nArgs:")[0]
    settings = [
        [f"`{name}`", str(field.default), notes[name]]
        for name, field in trap.model_fields.items()
        if name not in (*cw.Trap.model_fields, *FOR_NAMED_SITES)
    ]
    arrows = "; ".join(f"{cause} to {effect}" for cause, effect in graph.edges)
    parts = [
        f"## {trap.id} {trap.__name__}\n",
        f"{description}\n",
        f"![Arrows: {arrows}](graphs/{trap.id}.svg)\n",
        _table(["Setting", "Default", "Note"], settings),
    ]
    return "\n".join(parts)


def _graph(world: cw.World, certificate: Certificate) -> CausalGraph:
    sites, baseline = dependence_of(world).graph, world.visits[0]
    shown = {certificate.exposure, certificate.outcome, baseline["liability"]}
    for term in plan_of(world).terms:
        if term.owner == certificate.trap:
            shown |= {term.site, *(read.site for read in term.inputs.values())}
    if certificate.naive == "association_among_selected":
        shown.add(baseline["selected"])
    labels = _labels(world, certificate, shown)
    variants = [site for site in shown | set(labels) if site.startswith("VAR_")]
    if len(set(variants)) > 1:
        labels |= dict.fromkeys(set(sites.pred[variants[0]]) - {baseline["ancestry"]}, "haplotypes")
    later = ("late_drive", *(visit.suffix for visit in world.visits[1:]))
    # One trait stands for them all.
    spare = tuple(set(baseline.traits) - {next(iter(baseline.traits))})
    kept = {site for site in shown | set(labels) if not any(part in site for part in later + spare)}
    # Unless the trap itself reads a protein's basal level, that and the level are drawn as one.
    graph = nx.relabel_nodes(sites.subgraph(kept), labels)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    observed = {*world.released, *world.recoverable}
    hidden = {labels.get(site, site) for site in kept - observed}
    hidden -= {labels.get(site, site) for site in kept & observed}
    cases = set(dict(certificate.asked.among)) - {certificate.exposure}
    return CausalGraph(
        graph.edges,
        hidden=hidden,
        selected={labels.get(site, site) for site in kept & {baseline["selected"], *world.enrolment, *cases}},
        suspect={labels[site] for site in kept & set(world.cast)},
    )


def _labels(world: cw.World, certificate: Certificate, shown: set[str]) -> dict[str, str]:
    """Names that do not vary with the seed, for the sites of the trap's proteins and variants."""
    own = {site: site.partition(".")[2] for site in shown if site.startswith(f"{certificate.trap}.")}
    if certificate.exposure not in world.cast:
        return own
    roles = {certificate.exposure: "surrogate" if certificate.exposure in world.truth.surrogates else "decoy"}
    if certificate.exposure in {driver.molecule for driver in world.truth.drivers}:
        roles = {certificate.exposure: "driver"}
    for pair in world.truth.pairs:
        if pair.trap == certificate.trap:
            roles = {pair.causal: "driver", pair.partner: "partner"}
    labels = {site: "neighbour" for site in shown if site.startswith("VAR_")}
    labels |= own
    for name, role in roles.items():
        protein = world.cast[name]
        labels |= {protein.variant: "cis variant", protein.level(): role}
        labels[protein.basal()] = f"basal {role}" if protein.basal() in shown else role
        if protein.assay() in shown:
            labels[protein.assay()] = "assay"
    return labels


def _table(columns: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [columns, ["---"] * len(columns), *rows])


if __name__ == "__main__":
    page, drawings = catalogue()
    (DOCS / "traps.md").write_text(page, encoding="utf-8")
    mpl.rcParams["svg.hashsalt"] = "causalworld"  # the same ids on every run
    for label, drawing in drawings.items():
        drawing.draw().savefig(DOCS / f"graphs/{label}.svg", metadata={"Date": None})

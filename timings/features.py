"""Time the features that no other script covers, each on a small and a large input, beside a peer or the plain way.

    python timings/features.py [NAME ...]      the features whose names hold one of these; by default all

Times are CPU seconds: the least of two calls or more, or one call if it takes over 5 s. A command, or a feature called
"first", is a whole process. Exits with 1 if a feature takes over 3 times as long as its yardstick.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import statsmodels.api as sm
from cyvcf2 import VCF
from numpyro import plate, sample
from scipy import optimize, special, stats
from threadpoolctl import threadpool_limits

import causalworld as cw
from causalworld import estimators
from causalworld.benchmark.rubric import score
from causalworld.estimators import mr
from causalworld.identification import CausalGraph, bounds, certify, identify
from causalworld.report import write_report

MOST = 3
Job = Callable[[], object]
Rows = Iterator[tuple[str, Job, Job | None]]  # a name, ours, and the yardstick
rng = np.random.default_rng(5)
untimed: list[float] = []


def cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime - sum(untimed)


def prepared(make: Callable[..., Any]) -> Callable[..., Any]:
    """An input that is made when it is first needed, off the clock."""

    @cache
    def made(*arguments: object) -> Any:
        start, result = cpu(), make(*arguments)
        untimed.append(cpu() - start)
        return result

    return made


def seconds(job: Job) -> float:
    times: list[float] = []
    while not times or (len(times) < 30 and sum(times[1:]) < 0.15 and times[0] < 5):
        start = cpu()
        job()
        times.append(cpu() - start)
    return min(times)


def python(*arguments: object) -> Job:
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)


def command(*arguments: object) -> Job:
    return python("-m", "causalworld", *arguments)


def new_path() -> Path:
    return Path(tempfile.mkdtemp(dir="."), "out")


@prepared
def biobank(large: bool) -> Path:
    people, proteins, variants = (20_000, 1000, 4096) if large else (2000, 100, 512)
    sizes = "--participants", people, "--proteins", proteins, "--variants", variants
    command("generate", path := new_path(), "--seed", 77, *sizes)()
    return path


def clinic(n: int) -> None:
    with plate("people", n):
        z = sample("z", dist.Normal())
        x = sample("x", dist.Bernoulli(logits=z))
        sample("y", dist.Normal(x * (1 + z) + z, 1))


def clinic_by_hand(people: int, *doses: int) -> list[pd.DataFrame]:
    z, noise = rng.standard_normal((2, people))
    arms = doses or [rng.random(people) < special.expit(z)]
    return [pd.DataFrame({"z": z, "x": x, "y": x * (1 + z) + z + noise}) for x in arms]


def worlds(large: bool) -> Rows:
    from numpyro import handlers
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

    people, nodes = (1_000_000, 40) if large else (32_768, 5)
    model = cw.models.from_numpyro(clinic, size="n")
    world, heart = prepared(lambda: cw.World(model, 1)), prepared(lambda: cw.load(biobank(large)))
    if large:
        yield "World", lambda: cw.World(cw.models.cardiac(), rng.integers(2**40)).truth, None
    else:
        traced = handlers.trace(handlers.seed(clinic, 1))
        yield "World", lambda: cw.World(model, rng.integers(2**40)), lambda: traced.get_trace(1)
    yield "sample", lambda: world().sample(people), lambda: clinic_by_hand(people)
    yield "do", lambda: world().do({"x": 1}).sample(people), lambda: clinic_by_hand(people, 1)
    yield (
        "effect",
        lambda: world().effect(cw.Ask("x", "y"), people=people),
        lambda: stats.sem(np.subtract(*(arm["y"].to_numpy() for arm in clinic_by_hand(people, 1, 0)))),
    )
    rows = prepared(lambda: world().sample(people // 3000)[["x", "y"]])

    def resampled() -> Iterator[Any]:
        """1,000 draws for each row, from 4,000 that are weighted by its likelihood."""
        for x, y in rows().to_numpy():
            z = rng.standard_normal(4000)
            weights = special.expit((2 * x - 1) * z) * np.exp(-((y - x * (1 + z) - z) ** 2) / 2)
            yield y + (1 - x) * (1 + rng.choice(z, 1000, p=weights / weights.sum()))

    yield "counterfactual", lambda: world().counterfactual(rows(), {"x": 1}), lambda: list(resampled())
    yield "load", lambda: cw.load(biobank(large)).truth, None
    yield "explain", lambda: heart().explain(heart().truth.decoys[0].molecule), None
    trap = cw.traps.HiddenConfounder(exposure="x", outcome="y")
    network = cw.compose(cw.models.network(), *cw.traps.stack("network", seed=77))
    yield "certify", lambda: certify(cw.World(network if large else cw.compose(model, trap), 77)), None
    edges = [(f"v{cause}", f"v{node}") for node in range(1, nodes) for cause in {node - 1, node // 3}]

    def gaussian() -> object:
        peer = LinearGaussianBayesianNetwork(edges)
        peer.get_random_cpds(inplace=True, seed=1)
        return peer.simulate(10_000, seed=1)

    yield "from_graph", lambda: cw.World(cw.models.from_graph(nx.DiGraph(edges)), 1).sample(10_000), gaussian
    discrete = DiscreteBayesianNetwork(edges)
    discrete.get_random_cpds(n_states=3, inplace=True, seed=1)
    yield (
        "from_pgmpy",
        lambda: cw.World(cw.models.from_pgmpy(discrete), 1).sample(10_000),
        lambda: discrete.simulate(10_000, show_progress=False),
    )


def graphs(large: bool) -> Rows:
    from dowhy.causal_identifier import EstimandType, identify_effect_auto

    causes = [f"Z{number}" for number in range(12 if large else 1)]
    edges = [("X", "Y"), *((cause, end) for cause in causes for end in "XY"), *nx.utils.pairwise(causes)]
    graph, kind = nx.DiGraph(edges), EstimandType.NONPARAMETRIC_ATE
    yield (
        "identify",
        lambda: identify(graph, "X", "Y"),
        lambda: identify_effect_auto(graph, ["X"], ["Y"], list(graph), kind),
    )
    start = f"import networkx as nx; g = nx.DiGraph({edges}); "
    ours = python("-c", start + "from causalworld.identification import identify; identify(g, 'X', 'Y')")
    plain = python("-c", start + "g.remove_edge('X', 'Y'); print(nx.find_minimal_d_separator(g, 'X', 'Y'))")
    yield "first identify", ours, plain
    (path := new_path()).write_text(CausalGraph(edges).to_dagitty())
    yield "causalworld identify", command("identify", path, "--treatment", "X", "--outcome", "Y"), plain
    trial, people = CausalGraph.from_dagitty("dag { Z -> X -> Y; X <-> Y }"), 10**6 if large else 1000
    z, u, v = rng.random((3, people)) < 0.5
    table = pd.DataFrame({"Z": z, "X": z & u, "Y": z & u | v}).astype(int)

    def balke_pearl() -> object:
        cells = table.value_counts().reindex(list(np.ndindex(2, 2, 2)), fill_value=0).to_numpy().reshape(2, 4)
        kinds = list(np.ndindex(2, 2, 2, 2))  # X at each Z, and Y at each X
        fits = [[(k[z], k[2 + x]) == (x, y) for k in kinds] for z, x, y in np.ndindex(2, 2, 2)]
        shares, gain = (cells / cells.sum(1)[:, None]).ravel(), np.array([k[3] - k[2] for k in kinds])
        return [optimize.linprog(sign * gain, A_eq=fits, b_eq=shares).fun for sign in (1, -1)]

    yield "bounds", lambda: bounds(trial, "X", "Y", table), balke_pearl


def summaries(large: bool) -> Rows:
    count = 2000 if large else 30
    x, se = rng.uniform(0.05, 0.2, count), rng.uniform(0.01, 0.02, count)
    y, other = rng.normal(0.3 * x, se), rng.normal(0, 0.1, count)
    names, n = [f"rs{number}" for number in range(count)], np.full(count, 50_000)
    given, second = (mr.SummaryStatistics(names, each, se, y, se, n, n) for each in (x, other))
    given.save(path := new_path().with_suffix(".csv"))

    def wls(*columns: Any) -> Job:
        return lambda: sm.WLS(y, np.column_stack(columns), se**-2).fit().bse

    def median(x: Any, y: Any) -> Any:
        order = np.argsort(ratios := y / x)
        weights = (x / se)[order] ** 2
        return np.interp(0.5, (weights.cumsum() - weights / 2) / weights.sum(), ratios[order])

    def coloc() -> object:
        share = 0.15**2 / (0.15**2 + se**2)
        first, second = ((np.log1p(-share) + share * (beta / se) ** 2) / 2 for beta in (x, y))
        one, two, both = map(special.logsumexp, (first, second, first + second))
        return special.softmax(np.array([0, one, two, one + two, both]) + np.log([1, 1e-4, 1e-4, 1e-8, 1e-5]))

    yield "mr.read", lambda: mr.read(path), lambda: pd.read_csv(path)
    for method in mr.wald_ratio, mr.ivw, mr.debiased_ivw, mr.cochran_q:
        yield f"mr.{method.__name__}", partial(method, given), wls(x)
    yield "mr.egger", partial(mr.egger, given), wls(x, np.ones(count))
    yield "mr.multivariable", partial(mr.multivariable, {"a": given, "b": second}), wls(x, other)
    yield (
        "mr.weighted_median",
        partial(mr.weighted_median, given),
        lambda: np.std([median(rng.normal(x, se), rng.normal(y, se)) for _ in range(1000)]),
    )
    yield (
        "mr.max_likelihood",
        partial(mr.max_likelihood, given),
        lambda: optimize.minimize(lambda b: np.sum((y - b * x) ** 2 / (se**2 + b**2 * se**2)), 0).hess_inv,
    )
    yield "mr.steiger", partial(mr.steiger, given), None
    yield "mr.bayesian", lambda: mr.bayesian(given.take(range(min(count, 200)))), None
    yield "mr.colocalise", partial(mr.colocalise, given, sd_exposure=1, sd_outcome=1), coloc
    plain = f"""import pandas as pd, statsmodels.api as sm
t = pd.read_csv('{path}')
for x in t['beta.exposure'], sm.add_constant(t['beta.exposure']):
    print(sm.WLS(t['beta.outcome'], x, t['se.outcome'] ** -2).fit().bse)"""
    yield "causalworld mr", command("mr", path), python("-c", plain)


def fits(large: bool) -> Rows:
    people = 50_000 if large else 3000
    data = prepared(lambda: estimators.Study(traps="T3", participants=people, seed=77, oracle=True).data())

    def columns(*roles: str) -> Any:
        names = [name for role in roles for name in np.ravel(getattr(data(), role))]
        return data().table[names].to_numpy(float)

    def ols(*roles: str) -> Any:
        terms = sm.add_constant(columns("exposure", *roles))
        return sm.OLS(columns("outcome"), terms, missing="drop").fit(cov_type="HC1").bse

    def probit() -> object:
        terms = sm.add_constant(columns("exposure", "covariates", "components", "markers"))
        weights = 1 / sm.Probit(columns("selected"), terms, missing="drop").fit(disp=False).predict(terms)
        return sm.WLS(columns("outcome"), terms, weights, missing="drop").fit(cov_type="HC1").bse

    def cox() -> object:
        terms = columns("exposure", "covariates", "components")
        return sm.PHReg(columns("time")[:, 0], terms, columns("event")[:, 0], missing="drop").fit().bse

    def scan_and_ratio() -> object:
        values = columns("exposure", "outcome", "genotypes")
        values, controls = np.nan_to_num(values), sm.add_constant(columns("covariates", "ancestry"))
        values -= controls @ np.linalg.lstsq(controls, values)[0]
        slopes = values[:, :2].T @ values[:, 2:] / (values[:, 2:] ** 2).sum(0)
        return sm.OLS(*slopes[::-1, np.argsort(-abs(slopes[0]))[:6]]).fit().bse

    plain: dict[str, Job | None] = dict.fromkeys(estimators.BUILT_IN, scan_and_ratio) | {
        "association": ols,
        "covariate_adjustment": partial(ols, "covariates"),
        "g_computation": partial(ols, "covariates"),
        "component_adjustment": partial(ols, "covariates", "components"),
        "selection_weighting": probit,
        "cox": cox,
        **dict.fromkeys(["latent_confounder", "bayesian_mr", "multivariable_mr", "dowhy"]),
    }
    (table,) = clinic_by_hand(people)
    table = table.assign(x=table["x"] * 1, family=np.arange(people) // 2)
    own = estimators.Data(table, "x", "y", covariates=["z"], family="family")

    def weighted() -> object:
        chance = sm.Logit(table["x"], sm.add_constant(table["z"])).fit(disp=False).predict()
        weights = 1 / np.where(table["x"], chance, 1 - chance)
        return sm.WLS(table["y"], sm.add_constant(table["x"]), weights).fit(cov_type="HC1").bse

    def siblings() -> object:
        within = table - table.groupby("family").transform("mean")
        return (
            sm.OLS(within["y"], within[["x", "z"]])
            .fit()
            .get_robustcov_results("cluster", groups=table.family)
        )

    on_own = {"weighting": weighted, "doubly_robust": weighted, "within_siblings": siblings}

    def fit(name: str) -> None:
        found = estimators.BUILT_IN[name](own if name in on_own else data())
        if found.status != "ok":
            sys.exit(f"{name} gave no estimate: {found.message}")

    for name, yardstick in (plain | on_own).items():
        yield f"estimator {name}", partial(fit, name), yardstick


def files(large: bool) -> Rows:
    samples, variants = (2000, 4096) if large else (100, 512)
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *range(samples)]
    with (vcf := new_path().with_suffix(".vcf")).open("w") as file:
        file.write(
            '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
        )
        print(*header, sep="\t", file=file)
        for place in range(1, variants + 1):
            calls = "\t".join(rng.choice(["0|0", "0|1", "1|0", "1|1"], samples).tolist())
            print(1, place * 5000, ".", "A", "G", ".", "PASS", ".", "GT", calls, sep="\t", file=file)
    yield (
        "read a VCF",
        lambda: cw.models.cardiac(haplotypes=vcf, proteins=100, variants=variants),
        lambda: np.array([variant.genotype.array() for variant in VCF(vcf)]),
    )
    world, answer = partial(biobank, large), new_path().with_suffix(".json")

    @prepared
    def submission() -> Path:
        ages = cw.Release(world()).table("covariates")["p21003_i0"]
        ages.rename("phenotype").to_csv(answer.with_name("phenotype.csv"))
        answer.write_text(
            json.dumps({"drivers": [{"molecule": "PROT_0004"}], "phenotype_file": "phenotype.csv"})
        )
        return answer

    def marking() -> str:
        return f"""import json, numpy as np, pandas as pd
key, claims = (json.load(open(p))['drivers'] for p in ('{world()}/sealed/manifest.json', '{submission()}'))
hits = {{each['molecule'] for each in key}} & {{each['molecule'] for each in claims}}
np.corrcoef(pd.read_csv('{answer.parent}/phenotype.csv')['phenotype'], np.load('{world()}/sealed/latent_L.npy'))"""

    yield "score", lambda: score(world(), submission()), lambda: exec(marking(), {})
    yield (
        "causalworld score",
        lambda: command("score", world(), submission())(),
        lambda: python("-c", marking())(),
    )
    yield "report", lambda: write_report(world(), new_path().with_suffix(".html")), None
    yield "causalworld report", lambda: command("report", world(), "--out", f"{new_path()}.html")(), None

    @prepared
    def episode() -> Path:
        command("episode", world(), run := new_path(), "--policy", "association")()
        return run

    yield "causalworld explain", lambda: command("explain", episode(), "--out", f"{new_path()}.html")(), None
    replicates = 2000 if large else 20
    flags = "--traps=T1", "--estimators=association", "--participants=5000", "--workers=1", "--replicates"
    loop = f"""import numpy as np, statsmodels.api as sm
for seed in range({replicates}):
    u, x, y = np.random.default_rng(seed).standard_normal((3, 5000))
    sm.OLS(y + u, sm.add_constant(x + u)).fit(cov_type='HC1').bse"""
    yield (
        "causalworld study",
        lambda: command("study", new_path(), *flags, replicates)(),
        python("-c", loop),
    )


def main(wanted: list[str]) -> bool:
    missed = False
    for group in worlds, graphs, summaries, fits, files:
        for size in "small", "large":
            for name, ours, plain in group(size == "large"):
                if wanted and not any(word in name for word in wanted):
                    continue
                took = seconds(ours)
                line = f"{name:34} {size}  {took:9.4f} s"
                if plain:
                    ratio = took / (yardstick := seconds(plain))
                    line += f"  {yardstick:9.4f} s  {ratio:7.2f} x{'  missed' * (ratio > MOST)}"
                    missed |= ratio > MOST
                print(line, flush=True)
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        os.chdir(folder)
        sys.exit(main(sys.argv[1:]))

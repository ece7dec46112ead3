"""`causalworld mr`: Mendelian randomisation on anyone's summary statistics."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from rich.table import Table
from typer import Argument, Option

from causalworld.base.errors import InputError
from causalworld.cli.terminal import JsonFlag, print_json, stderr, stdout, warn

if TYPE_CHECKING:
    from causalworld.estimators import Estimate
    from causalworld.estimators.mr import Check

_MOST_NOTES = 10
_CLUMP_R2 = 0.1


def mr(
    file: Annotated[
        Path, Argument(help="Columns SNP, beta.exposure, se.exposure, beta.outcome and se.outcome.")
    ],
    outcome_file: Annotated[
        Path | None,
        Argument(
            metavar="[OUTCOME_FILE]",
            help="With it, FILE is the exposure's and this the outcome's, as a GWAS gives them.",
        ),
    ] = None,
    clump: Annotated[
        float | None,
        Option(help="Keep significant variants under this r2. If some all but copy others: 0.1."),
    ] = None,
    ld: Annotated[Path | None, Option(help="Signed correlations, under a header of SNPs.")] = None,
    clumped: Annotated[
        bool, Option("--clumped", help="The variants are independent, even those close together.")
    ] = False,
    exposure: Annotated[
        list[str] | None, Option(help="An exposure's name or id. Repeat it for multivariable MR.")
    ] = None,
    outcome: Annotated[str | None, Option(help="An outcome's name or id.")] = None,
    fixed_effects: Annotated[bool, Option("--fixed-effects", help="For IVW.")] = False,
    median_weights: Annotated[
        Literal["first", "second"], Option(help="First order, or second as in TwoSampleMR.")
    ] = "first",
    coloc: Annotated[bool, Option("--coloc", help="Colocalise instead: FILE is one region.")] = False,
    sd_exposure: Annotated[float | None, Option(help="The exposure's SD, for --coloc.")] = None,
    sd_outcome: Annotated[float | None, Option(help="The outcome's SD, for --coloc.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Estimate a causal effect from summary statistics."""
    from causalworld.estimators import mr
    from causalworld.estimators.mr.regressions import WEAK_F

    found = mr.read(file, outcome_file, ld=ld, clumped=clumped, exposures=exposure or (), outcome=outcome)
    statistics, *others = found.exposures.values()
    results: dict[str, Any]
    if coloc and others:
        raise InputError("--coloc takes one exposure")
    if not coloc and (sd_exposure, sd_outcome) != (None, None):
        raise InputError("--sd-exposure and --sd-outcome are for --coloc, and do not rescale an estimate")
    if (coloc or others) and (fixed_effects or median_weights != "first"):
        raise InputError("--fixed-effects and --median-weights take one exposure, and no --coloc")
    cause = ""
    if clump is None and not (coloc or others) and "singular LD" in found.notes:
        clump, cause = _CLUMP_R2, ", since their LD matrix is singular, or nearly so"
    if clump is not None:
        if coloc or others:
            raise InputError("--clump takes one exposure, and no --coloc")
        if ld is None:
            raise InputError("the variants must be clumped, which needs their LD; give --ld")
        warn(f"clumped {len(statistics):,} variants at r2 {clump:g}{cause}")
        statistics = statistics.clump(clump)
    unsigned = statistics.unsigned.variants if coloc and statistics.unsigned else ()
    left_out = {variant: reason for variant, reason in found.left_out.items() if variant not in unsigned}
    moot = ["independence", "LD alleles", "LD signs"] if coloc else []
    moot += [] if others else ["singular LD"]
    notes = {name: note for name, note in found.notes.items() if name not in moot}
    used = len(statistics) + len(unsigned)
    if coloc:
        results = {"coloc": _entry(mr.colocalise(statistics, sd_exposure=sd_exposure, sd_outcome=sd_outcome))}
    elif others:
        results = {name: _entry(direct) for name, direct in mr.multivariable(found.exposures).items()}
    else:
        results = {
            "ivw": _entry(mr.ivw(statistics, random_effects=not fixed_effects)),
            "egger": _entry(mr.egger(statistics)),
            "weighted_median": _entry(mr.weighted_median(statistics, weights=median_weights)),
            "simple_median": _entry(mr.weighted_median(statistics, weights="equal")),
            "max_likelihood": _entry(mr.max_likelihood(statistics)),
            "debiased_ivw": _entry(mr.debiased_ivw(statistics)),
            "wald_ratio": _entry(mr.wald_ratio(statistics)),
            "cochran_q": _entry(mr.cochran_q(statistics)),
            "steiger": _entry(mr.steiger(statistics)),
        }
        if (strength := results["ivw"].get("f_statistic", WEAK_F)) < WEAK_F:
            results["ivw"]["message"] = f"weak instruments (F {strength:.2g}), so the estimates may be biased"
    for prefix, remarks in (("left out ", left_out), ("", notes)):
        for variant, remark in list(remarks.items())[:_MOST_NOTES]:
            warn(f"{prefix}{variant}: {remark}")
        if len(remarks) > _MOST_NOTES:
            stderr.print(f"and {len(remarks) - _MOST_NOTES:,} more, which --json lists")
    if as_json:
        methods = {"multivariable": results} if others else results
        print_json(methods | {"variants": used, "left_out": left_out, "notes": notes})
    else:
        stdout.print(f"Variants: {used} used, {len(left_out)} left out")
        _show(results)


def _entry(result: "Estimate | Check") -> dict[str, Any]:
    fields = asdict(result)
    details = fields.pop("details")
    if result.status != "ok":
        fields = dict.fromkeys(fields) | {"status": result.status, "message": result.message}
    return dict(fields | details)


def _show(results: dict[str, dict[str, Any]]) -> None:
    table = Table("", "Estimate", "SE", "95% interval", "p", "F", box=None)
    notes = []
    for name, entry in results.items():
        if entry.get("estimate") is not None:
            interval = f"{entry['lower']:.4g} to {entry['upper']:.4g}"
            p_value = f"{entry['p_value']:.2g}" if entry["p_value"] else f"1e-{entry['neg_log10_p']:.0f}"
            strength = [f"{entry[key]:.1f}" for key in ("f_statistic", "conditional_f") if key in entry]
            table.add_row(
                name, f"{entry['estimate']:.4g}", f"{entry['se']:.4g}", interval, p_value, *strength
            )
            if entry["message"]:
                notes.append(f"{name}: {entry['message']}")
            if "intercept" in entry:
                notes.append(
                    f"{name}: intercept {entry['intercept']:.3g}, p {entry['intercept_p_value']:.2g}"
                )
        elif entry["status"] == "ok":
            figures = ", ".join(
                f"{key} {value:.4g}" for key, value in entry.items() if type(value) in (int, float)
            )
            notes.append(f"{name}: {entry['message']} ({figures})")
        else:
            verdict = "failed" if entry["status"] == "failed" else "does not apply"
            notes.append(f"{name} {verdict}: {entry['message']}")
    if table.rows:
        stdout.print(table)
    stdout.print("\n".join(notes))

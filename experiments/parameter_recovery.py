"""Does `fit` recover known parameters and the right readout from studies of the papers' size?

Each simulated participant has parameters of their own, scattered around values away from the
defaults. Writes estimates.csv and readouts.csv, and prints the coverage of the 95% intervals and
how often the generating readout has the lowest summed AIC.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import neuralrft as nr

READOUTS = ("RET", "BODY", "INTEG")
GAZE = {"vision_slope": 0.35, "gaze_var": 250, "prior_scale_vis": 14, "prior_scale_prop": 10}
HEAD_ROLL = {
    "joint_var": 2.6e-4,
    "vision_var": 22,
    "transform_var": 35,
    "head_var": 7,
    "head_var_slope": 0.25,
    "neck_ratio": 14,
    "motor_var": 40,
}


def scattered(centre: dict[str, float], rng: np.random.Generator) -> dict[str, float]:
    return {name: value * 1.5 ** rng.uniform(-1, 1) for name, value in centre.items()}


def simulate(
    model: nr.Model, trials: int, rng: np.random.Generator, **options: object
) -> pd.DataFrame:
    seed = int(rng.integers(2**31))
    result = nr.simulate(model, engine="analytic", trials=trials, seed=seed, **options)
    return result.drop_dims(set(result.dims) - {"trial"}).to_dataframe()


def gaze_trials(model: nr.Model, rng: np.random.Generator) -> pd.DataFrame:
    """Six trials a condition, free gaze at three targets, and a personal bias by trial type."""
    design = pd.DataFrame(model.design)
    looking = design.query("target_deg in (-20, 0, 20) and gaze_deg > 0")
    free = simulate(model, 6, rng, conditions=looking.assign(gaze_deg=looking.target_deg))
    table = pd.concat([simulate(model, 6, rng), free.assign(gaze_deg="free")], ignore_index=True)
    kind = table.groupby(["target_modality", "feedback"]).ngroup()
    offset, slope = rng.normal(0, 1, 6)[kind], rng.normal(0, 0.03, 6)[kind]
    return table.assign(error_deg=table.error_deg + offset + slope * table.target_deg)


def against_truth(result: nr.Fit, truths: dict[str, dict[str, float]]) -> pd.DataFrame:
    """The fitted parameters and their ratios, each beside its true value."""
    table = result.parameters.dropna(subset="low").copy()
    values = [
        [truths[row.participant][name] for name in row.parameter.split("/")]
        for row in table.itertuples()
    ]
    table["truth"] = [np.divide.reduce(parts) for parts in values]
    return table.assign(model=result.name, covered=table.truth.between(table.low, table.high))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=20, help="gaze studies for each readout")
    parser.add_argument("--participants", type=int, default=8, help="in a gaze study")
    parser.add_argument("--head-roll-fits", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("results/parameter_recovery"))
    args = parser.parse_args()

    gaze = nr.load_model("gaze")
    variants = {name: {"readout": name} for name in READOUTS}
    gaze = replace(gaze, fitting=replace(gaze.fitting, variants=variants))
    estimates, winners = [], []
    for study in range(args.studies):
        for number, readout in enumerate(READOUTS):
            rng = np.random.default_rng([args.seed, 0, study, number])
            truths = {f"{study}.{i}": scattered(GAZE, rng) for i in range(args.participants)}
            tables = [
                gaze_trials(gaze.with_parameters(readout=readout, **truth), rng).assign(
                    participant=name
                )
                for name, truth in truths.items()
            ]
            recover = readout == "INTEG"
            result = nr.fit(gaze, tables, intervals=recover, folds=0, workers=args.workers)
            lead = result.ranking.delta_aic
            winners.append({"truth": readout, "winner": lead.index[0], "margin": lead.iloc[1]})
            if recover:
                estimates.append(against_truth(result, truths))

    rng = np.random.default_rng([args.seed, 1])
    truths = {
        str(i): scattered(HEAD_ROLL, rng) | {"head_gain": rng.uniform(0.85, 1.2)}
        for i in range(args.head_roll_fits)
    }
    tables = [
        simulate(nr.load_model("head-roll", **truth), 16, rng).assign(participant=name)
        for name, truth in truths.items()
    ]
    if tables:
        result = nr.fit("head-roll", tables, rivals=False, workers=args.workers)
        estimates.append(against_truth(result, truths))

    table, readouts = (
        pd.concat(estimates),
        pd.DataFrame(winners, columns=["truth", "winner", "margin"]),
    )
    args.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(args.out / "estimates.csv", index=False)
    readouts.to_csv(args.out / "readouts.csv", index=False)
    report(table, readouts)


def report(table: pd.DataFrame, readouts: pd.DataFrame) -> None:
    table = table.assign(pinned=table.status == "fitted", ratio=table.estimate / table.truth)
    summary = table.groupby(["model", "parameter"], sort=False).agg(
        fits=("covered", "size"),
        coverage=("covered", "mean"),
        pinned_down=("pinned", "mean"),
        median_over_truth=("ratio", "median"),
    )
    summary.loc[summary.index.get_level_values("parameter").str.contains("/"), "pinned_down"] = None
    print(summary.round(2).to_string(na_rep=""))
    for label, part in (
        ("all parameters", table[table.status != "derived"]),
        ("those pinned down", table[table.pinned]),
    ):
        print(f"Coverage of {label}: {part.covered.mean():.1%} of {len(part)} intervals")
    print(pd.crosstab(readouts.truth, readouts.winner).to_string())
    print(f"The generating readout won {sum(readouts.truth == readouts.winner)} of {len(readouts)}")


if __name__ == "__main__":
    main()

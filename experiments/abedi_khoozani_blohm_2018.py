"""Figures 4 to 8, 10 and 13 to 16 and the claims of Abedi Khoozani & Blohm 2018.

Each comes from networks and from the analytic model, at the defaults of `head-roll`.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from replication import (
    BLACK,
    BLUE,
    GREEN,
    NO_ERROR_DEG,
    PINK,
    RED,
    Study,
    analytic,
    conditions,
    curve,
    design,
    label,
    legend,
    levels,
    network,
    options,
    signed,
)

import neuralrft

MODEL = neuralrft.load_model("head-roll")
HANDS = {"centre": (0, 0), "left": (-25, 0), "right": (25, 0), "near": (0, -25), "far": (0, 25)}
SIDEWAYS, IN_DEPTH = ("right", "left"), ("far", "near")
ROLL, LOAD = "head_roll_deg", "neck_load"
NAMES = {
    ROLL: {roll: f"roll {signed(roll)}" for roll in (-30, 0, 30)},
    LOAD: {-1: "left load", 0: "no load", 1: "right load"},
}
COLOURS = (BLUE, BLACK, RED)
TARGETS = range(0, 360, 45)
WITHIN = ["hand", "target_deg"]
#: The sixth row of the paper's Table 1.
PARTICIPANT_6 = {
    "joint_var": 4.81e-4,
    "vision_var": 15.03,
    "transform_var": 38.78,
    "head_var_slope": 0.123,
    "head_var": 5.77,
    "neck_ratio": 26.0,
    "motor_var": 37.97,
}


def cells(
    rolls: Sequence[int] = (-30, 0, 30),
    loads: Sequence[int] = (-1, 0, 1),
    hands: Sequence[str] = tuple(HANDS),
    targets: Sequence[int] = TARGETS,
) -> pd.DataFrame:
    return with_hands(design(head_roll_deg=rolls, neck_load=loads, hand=hands, target_deg=targets))


def with_hands(table: pd.DataFrame) -> pd.DataFrame:
    x, y = np.array([HANDS[name] for name in table.hand]).T
    return table.assign(hand_x_mm=x, hand_y_mm=y)


def key(factor: str) -> dict[str, str]:
    return dict(zip(NAMES[factor].values(), COLOURS, strict=True))


def pooled_sd(results: xr.Dataset) -> xr.DataArray:
    return np.sqrt(results.variance.mean(WITHIN))


def over_targets(axes: Axes, title: str, ylabel: str = "Error (°)") -> None:
    axes.axhline(0, color="0.85", lw=0.8, zorder=0)
    axes.set(xticks=range(0, 360, 90), xlabel="Target (°)", ylabel=ylabel)
    axes.set_title(title, fontsize=10)


def error_curves(
    axes: Axes, error: xr.DataArray, factor: str, title: str, hands: Sequence[str] = SIDEWAYS
) -> None:
    """A colour for each level of `factor`; the first hand is solid and the second dashed."""
    for (level, colour), hand in product(zip(NAMES[factor], COLOURS, strict=True), hands):
        curve(axes, error.sel({factor: level, "hand": hand}), colour, hand != hands[0])
    over_targets(axes, title)


def by_posture(axes: Axes, values: xr.DataArray, title: str, ylabel: str) -> None:
    """The nine postures, outward from upright by the strain on the neck, then by roll."""
    order = sorted(product(NAMES[ROLL], NAMES[LOAD]), key=lambda c: (c[0] + 30 * c[1], c[0]))
    ordered = values.stack(posture=[ROLL, LOAD]).sel(posture=order)
    levels(axes, ordered, GREEN, [f"{signed(roll)}\n{'L–R'[load + 1]}" for roll, load in order])
    axes.tick_params(axis="x", labelsize=8)
    axes.set(xlabel="Roll, and side of the load", ylabel=ylabel)
    axes.set_title(title, fontsize=10)


def figure_4(study: Study, visual: xr.DataArray) -> None:
    title = "Fig. 4. Reach errors with the head upright and no load"
    figure, grid = study.figure("fig4", title, 2, 2, 3.6, sharey="col")
    angle = np.radians(visual.target_deg)
    target = MODEL.parameters.target_distance_mm * np.exp(1j * angle)
    for row, pair, letters in zip(grid, (SIDEWAYS, IN_DEPTH), ("AB", "CD"), strict=True):
        for hand, colour in zip(("centre", *pair), (BLACK, RED, BLUE), strict=True):
            # The line from the true hand to the target is turned from the cursor's by this much.
            turn = np.angle((target - complex(*HANDS[hand])) / target, deg=True)
            curve(row[0], visual.sel(hand=hand) + np.asarray(turn), colour)
            curve(row[1], visual.sel(hand=hand), colour)
        for axes, letter, kind in zip(row, letters, ("Proprioceptive", "Visual"), strict=True):
            over_targets(axes, f"{letter}. Hand {' or '.join(pair)}", f"{kind} error (°)")
    legend(figure, {"right or far": RED, "centre": BLACK, "left or near": BLUE})


def simpler_weights(error: xr.DataArray) -> xr.DataArray:
    """The weights of Sober & Sabes 2003, fitted to each run as if it were a participant."""
    data = with_hands(error.to_dataframe("error_deg").reset_index())
    trials = conditions(MODEL, data).assign(error_deg=data.error_deg, participant=data.run)
    fit = neuralrft.fit(
        MODEL, trials, fix=MODEL.fitting.free, intervals=False, rivals=False, folds=0
    )
    weights = fit.weights.assign(run=fit.weights.participant.astype(int))
    return weights.set_index(["run", ROLL, LOAD, "parameter"]).estimate.to_xarray()


def figure_5(study: Study, error: xr.DataArray, weights: xr.DataArray) -> None:
    mv, inv = network(weights).sel(parameter=["alpha_mv", "alpha_inv"]).to_numpy()
    title = (
        f"Fig. 5. The simpler model fitted to the network: visual weights {mv:.2f} and {inv:.2f}"
    )
    figure, grid = study.figure("fig5", title, 1, 2, 3.8, sharey=True)
    added = error - error.sel(hand="centre")
    for axes, pair in zip(grid, (SIDEWAYS, IN_DEPTH), strict=True):
        for hand, colour in zip(pair, (RED, BLUE), strict=True):
            curve(axes, added.sel(hand=hand), colour)
            fine = neuralrft.Conditions(cells([0], [0], [hand], range(0, 316, 5)))
            fitted = MODEL.fitting.weights.error(mv, inv, fine, MODEL.parameters)
            axes.plot(fine.target_deg, MODEL.wrap(fitted), ":", color=colour)
        over_targets(axes, f"Hand {' or '.join(pair)}", "Error − centre-hand error (°)")
    legend(figure, {"right or far": RED, "left or near": BLUE}, {"simpler model": ":"})


def figures_6_to_8(study: Study, results: xr.Dataset, weights: xr.DataArray) -> None:
    for number, factor, other, what in ((6, ROLL, LOAD, "Head roll"), (7, LOAD, ROLL, "Neck load")):
        title = f"Fig. {number}. {what}, with {NAMES[other][0]}"
        figure, (first, second, third) = study.figure(f"fig{number}", title, 1, 3, 3.6)
        found, names = results.sel({other: 0}), list(NAMES[factor].values())
        error_curves(first, found.error, factor, "A. Hand right or left")
        levels(second, pooled_sd(found), BLACK, names)
        second.set(ylabel="SD of error (°)", ylim=(6, 6.8))
        second.set_title("B. Variability", fontsize=10)
        for name, colour in (("alpha_mv", GREEN), ("alpha_inv", PINK)):
            levels(third, weights.sel({other: 0, "parameter": name}), colour, names)
        third.set(ylabel="Visual weight", ylim=(0, 1))
        third.set_title("C. Fits of the simpler model", fontsize=10)
        stages = {"movement vector": GREEN, "inverse kinematics": PINK}
        legend(figure, key(factor) | stages, {"hand left": "--"})

    figure, axes = study.figure("fig8", "Fig. 8. Variability in the nine postures", 1, 1)
    by_posture(axes, pooled_sd(results), "", "SD of error (°)")
    legend(figure, {})


def figure_10(study: Study) -> None:
    results = study.errors(MODEL.with_parameters(**PARTICIPANT_6), cells(), 0.3)
    title = "Fig. 10. The parameters that the paper fitted to participant 6"
    figure, (top, bottom) = study.figure("fig10", title, 2, 3, 3.7)
    unloaded = results.error.sel(neck_load=0)
    error_curves(top[0], unloaded, ROLL, "A. Each roll; hand right or left")
    error_curves(top[1], unloaded, ROLL, "B. Each roll; hand far or near", IN_DEPTH)
    by_posture(top[2], pooled_sd(results), "C. Variability", "SD of error (°)")
    for axes, letter, (roll, name) in zip(bottom, "DEF", NAMES[ROLL].items(), strict=True):
        title = f"{letter}. Each load at {name}"
        error_curves(axes, results.error.sel(head_roll_deg=roll), LOAD, title)
    names = map(", or ".join, zip(key(ROLL), key(LOAD), strict=True))
    legend(figure, dict(zip(names, COLOURS, strict=True)), {"hand left or near": "--"})


def roll_and_load_claims(study: Study, results: xr.Dataset, head: xr.DataArray) -> None:
    error, sd = results.error.mean(WITHIN), pooled_sd(results)
    claim = "Roll shifts errors toward the roll and raises variability"
    unloaded, upright_sd = error.sel(neck_load=0), sd.sel(neck_load=0, head_roll_deg=0)
    study.claim(claim, "mean error, roll +30° (°)", unloaded.sel(head_roll_deg=30), above=0)
    study.claim(claim, "mean error, roll −30° (°)", unloaded.sel(head_roll_deg=-30), below=0)
    for roll in (30, -30):
        rolled = sd.sel(neck_load=0, head_roll_deg=roll)
        study.claim(claim, f"SD at {NAMES[ROLL][roll]} against upright (°)", rolled, upright_sd)

    for what, values in (("head estimate", head), ("errors", error)):
        claim = f"Load shifts the {what} toward the load, at every roll"
        for roll, load in product(NAMES[ROLL], (1, -1)):
            shift = (values - values.sel(neck_load=0)).sel(head_roll_deg=roll, neck_load=load)
            bounds = (0, None) if load > 0 else (None, 0)
            study.claim(
                claim, f"shift, {NAMES[LOAD][load]}, {NAMES[ROLL][roll]} (°)", shift, *bounds
            )

    # The rise with load is under a hundredth of a degree, and takes many trials to see.
    upright = pooled_sd(study.errors(MODEL, cells([0], hands=["centre"]), 40))
    upright = upright.sel(head_roll_deg=0)
    with_load = upright.sel(neck_load=[-1, 1]).mean(LOAD) - upright.sel(neck_load=0)
    with_roll = sd.sel(neck_load=0, head_roll_deg=[-30, 30]).mean(ROLL) - upright_sd
    claim = "Load raises variability much less than roll does"
    study.claim(claim, "rise of SD with load, head upright, centre hand (°)", with_load, above=0)
    study.claim(claim, "that rise against a tenth of roll's (°)", with_load, below=with_roll / 10)


def figure_13(study: Study) -> None:
    title = "Fig. 13. How the reliability of the head signals sets the effect of load"
    figure, grid = study.figure("fig13", title, 2, 2, 3.9, sharey=True)
    p, effects = MODEL.parameters, {}
    for axes, letter, (factor, ratio) in zip(
        grid.flat, "ABCD", product((0.25, 1), (25, 5)), strict=True
    ):
        model = MODEL.with_parameters(
            head_var=factor * p.head_var, head_var_slope=factor * p.head_var_slope, neck_ratio=ratio
        )
        error = study.errors(model, cells([0], hands=SIDEWAYS)).error.sel(head_roll_deg=0)
        heading = f"{letter}. Head variance {factor * p.head_var:g} deg², neck ratio {ratio}"
        error_curves(axes, error, LOAD, heading)
        effects[factor, ratio] = (error.sel(neck_load=1) - error.sel(neck_load=-1)).mean(WITHIN) / 2
    legend(figure, key(LOAD), {"hand left": "--"})

    study.claim(
        "The load effect grows as the neck becomes more reliable",
        "load effect at neck ratio 5 against 25 (°)",
        effects[1, 5],
        above=effects[1, 25],
    )
    for ratio in (25, 5):
        study.claim(
            "The load effect grows as the overall head variance falls",
            f"load effect at a quarter of the variance, against the usual effect + {NO_ERROR_DEG}, "
            f"neck ratio {ratio} (°)",
            effects[0.25, ratio],
            above=effects[1, ratio] + NO_ERROR_DEG,
        )


def figure_14(study: Study, head: xr.DataArray) -> None:
    figure, axes = study.figure("fig14", "Fig. 14. Bias of the estimate of head roll", 1, 1)
    for load, colour in zip(NAMES[LOAD], COLOURS, strict=True):
        bias = (head - head.head_roll_deg).sel(neck_load=load)
        levels(axes, bias, colour, list(NAMES[ROLL].values()))
    axes.axhline(0, color="0.85", lw=0.8, zorder=0)
    axes.set_ylabel("Estimate − true roll (°)")
    legend(figure, key(LOAD))


def arrow(axes: Axes, start: xr.DataArray, step: xr.DataArray, colour: str) -> None:
    """The analytic vector as a line, with the network's at its tip."""
    axes.plot(*np.transpose([analytic(start), analytic(start + step)]), color=colour, lw=1.2)
    axes.plot(*network(start + step), "o", ms=4, color=colour)


def figure_15(study: Study) -> None:
    title = "Fig. 15. Why far targets are biased more than near ones"
    figure, (top, bottom) = study.figure("fig15", title, 2, 3, 3.5)
    exact = {"head_gain": 1.0, "head_var": 0.05, "head_var_slope": 0.0}
    variants = {
        "as published": {},
        "exact head angle": exact,
        "no pivot offset": {"pivot_y_mm": 0.0},
    }
    claims = (
        "Far targets are biased more than near ones",
        "The difference between far and near targets stays when the head angle is exact",
        "The difference between far and near targets comes from the pivot",
    )
    for axes, claim, (name, changes) in zip(top, claims, variants.items(), strict=True):
        found = study.errors(MODEL.with_parameters(**changes), cells([-30, 30], [0], ["centre"]), 3)
        error = found.error.squeeze()
        for roll, colour in ((-30, BLUE), (30, RED)):
            curve(axes, error.sel(head_roll_deg=roll), colour)
        over_targets(axes, f"A. Centre hand, {name}")
        axes.set_ylim(-5, 5)
        far, near = (error.sel(head_roll_deg=30, target_deg=target) for target in (90, 270))
        measure = f"error at target 90° against 270° ± 0.2, roll +30°, {name} (°)"
        bounds = (near - 0.2, near + 0.2) if "pivot_y_mm" in changes else (near + 0.2, None)
        study.claim(claim, measure, far, *bounds)

    # The paper's worked example: the hand is to the right, and a roll of −30° is taken for −35°.
    nodes = ["target", "felt_ret", "hand_ret", "reach_ret", "reach_body"]
    example = cells([-30], [0], ["right"], [90, 270])
    found = study.beliefs(MODEL.with_parameters(head_gain=35 / 30), example, nodes)
    for angle in (90, 270):
        at = {node: found[node].centre.sel(target_deg=angle).squeeze() for node in nodes}
        origin = 0 * at["target"]
        arrow(bottom[0], origin, at["target"], "0.6")
        arrow(bottom[0], origin, at["felt_ret"], PINK)
        arrow(bottom[1], origin, at["hand_ret"], PINK)
        arrow(bottom[1], at["hand_ret"], at["reach_ret"], GREEN)
        arrow(bottom[2], origin, at["reach_body"], GREEN)
        x, y = network(at["reach_body"]).to_numpy()
        turn = MODEL.wrap(angle - np.degrees(np.arctan2(y, x)))
        bottom[2].text(max(x, 0) + 10, 0.8 * y, f"{turn:+.1f}°".replace("-", "−"), fontsize=9)
        bottom[2].plot([0, 0], [0, 100 * np.sign(y)], color="0.6", lw=1.2, zorder=0)
    steps = ("B1. Retina: targets, felt hand", "B2. Retina: hand estimate, plan", "B3. Body: plan")
    for axes, step in zip(bottom, steps, strict=True):
        axes.set(xlim=(-110, 110), ylim=(-110, 110), aspect="equal")
        axes.set_title(step, fontsize=10)
    label(bottom, "x (mm)", "y (mm)")
    colours = {NAMES[ROLL][-30]: BLUE, NAMES[ROLL][30]: RED, "target": "0.6", "hand": PINK}
    legend(figure, colours | {"plan": GREEN})


def visual_weight(combined: xr.Dataset, seen: xr.Dataset) -> xr.DataArray:
    """Half the trace of the weight matrix, from the covariances that the layers hold."""
    precision = seen.cov.copy(data=np.linalg.inv(seen.cov.to_numpy()))
    return (combined.cov * precision).sum(["axis", "other_axis"]).mean(WITHIN) / 2


def figure_16(study: Study, found: dict[str, xr.Dataset]) -> None:
    retina = visual_weight(found["hand_ret"], found["seen_hand"])
    joints = visual_weight(found["joints"], found["seen_joints"])
    figure, grid = study.figure("fig16", "Fig. 16. Visual weights of the two integrations", 1, 2, 4)
    by_posture(grid[0], retina, "A. On the retina", "Visual weight")
    by_posture(grid[1], joints, "B. In joint space", "Visual weight")
    legend(figure, {})

    def at(weights: xr.DataArray, roll: int) -> xr.DataArray:
        return weights.sel(head_roll_deg=roll, neck_load=0)

    claim = "Roll raises the visual weight on the retina"
    for roll in (30, -30):
        study.claim(
            claim, f"at {NAMES[ROLL][roll]} against upright", at(retina, roll), above=at(retina, 0)
        )
    claim = "Only clockwise roll lowers the visual weight in joint space"
    study.claim(claim, "at roll +30° against upright", at(joints, 30), below=at(joints, 0))
    study.claim(claim, "at roll −30° against upright", at(joints, -30), above=at(joints, 0))


def main() -> None:
    study = Study(options(__doc__, "abedi_khoozani_blohm_2018", trials=500).parse_args())
    results = study.errors(MODEL, cells())
    weights = simpler_weights(results.error)
    # No node before the movement vector depends on the target, so one target is enough.
    nodes = ["head_angle", "seen_hand", "hand_ret", "seen_joints", "joints"]
    beliefs = study.beliefs(MODEL, cells(targets=[90]), nodes, 2)
    head = beliefs["head_angle"].centre.isel(axis=0).mean(WITHIN)

    upright = {ROLL: 0, LOAD: 0}
    roll_and_load_claims(study, results, head)
    figure_4(study, results.error.sel(upright))
    figure_5(study, results.error.sel(upright), weights.sel(upright))
    figures_6_to_8(study, results, weights)
    figure_10(study)
    figure_13(study)
    figure_14(study, head)
    figure_15(study)
    figure_16(study, beliefs)
    study.write()


if __name__ == "__main__":
    main()

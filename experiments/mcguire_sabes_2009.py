"""Figures 1 to 7 and the claims of McGuire & Sabes 2009, from networks and the analytic model.

The paper's fitted parameters are not in its main text, so these are the defaults of `gaze`.
"""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Polygon
from replication import (
    BLACK,
    BLUE,
    GREEN,
    NO_ERROR_DEG,
    RED,
    Study,
    analytic,
    conditions,
    curve,
    design,
    label,
    labelled,
    legend,
    levels,
    network,
    options,
    points,
    signed,
)

import neuralrft

MODEL = neuralrft.load_model("gaze")
RADIUS_MM = MODEL.parameters.radius_mm
TYPES = {"feedback": ["NoFB", "FB"], "target_modality": ["VIS", "VIS+PROP", "PROP"]}
TYPE_NAMES = [f"{modality}\n{feedback}" for feedback, modality in product(*TYPES.values())]
GAZES = {-10: BLUE, 10: RED}
GAZE_KEY = {f"gaze {signed(gaze)}": colour for gaze, colour in GAZES.items()}
READOUTS = {"RET": BLUE, "BODY": RED, "INTEG": GREEN}
PAPER = design(**TYPES, gaze_deg=list(GAZES), target_deg=[-20, -15, -6, -2, 0, 2, 6, 15, 20])
#: The one condition at which claims about mean errors are judged.
FOCUS = {"target_deg": 0, "gaze_deg": -10}
SHIFT_MM = 20


def by_readout(study: Study, cells: Any, effort: float = 1, **parameters: Any) -> xr.Dataset:
    models = (MODEL.with_parameters(readout=name, **parameters) for name in READOUTS)
    found = [study.errors(model, cells, effort) for model in models]
    return xr.concat(found, xr.DataArray(list(READOUTS), dims="readout", name="readout"))


def trial_types(grid: Any) -> list[tuple[Axes, dict[str, str]]]:
    """The panel of each trial type, with its title set."""
    types = [dict(zip(TYPES, names, strict=True)) for names in product(*TYPES.values())]
    for axes, names in zip(grid.flat, types, strict=True):
        axes.set_title("{target_modality}, {feedback}".format(**names), fontsize=10)
    return list(zip(grid.flat, types, strict=True))


def on_arc(angle_deg: Any, radius_mm: float = RADIUS_MM) -> np.ndarray:
    return radius_mm * np.array([np.sin(np.radians(angle_deg)), np.cos(np.radians(angle_deg))])


def ellipse(axes: Axes, centre: Any, cov: Any, sds: float, colour: str, dots: bool) -> None:
    turn = np.linspace(0, 2 * np.pi, 16 if dots else 100, endpoint=False)
    root = np.linalg.cholesky(np.asarray(cov))
    ring = np.asarray(centre) + sds * (root @ [np.cos(turn), np.sin(turn)]).T
    if dots:
        axes.plot(*ring.T, "o", ms=2.5, color=colour)
    else:
        axes.add_patch(Polygon(ring, fill=False, color=colour, lw=1))
    axes.set_aspect("equal")


def figure_1(study: Study) -> None:
    cells, trials = design(**TYPES, gaze_deg=list(GAZES), target_deg=[0]), 5 * study.args.trials
    title = "Fig. 1. End points at the centre target: mean error and 1 SD"
    figure, grid = study.figure("fig1", title, 2, 3, 3.4, sharex=True, sharey=True)
    for engine in ("analytic", "population"):
        run = study.simulate(MODEL, cells, trials, engine=engine)
        ends = np.stack([run.end_x_mm, run.end_y_mm], axis=-1).reshape(1, len(cells), trials, 2)
        ends = labelled(ends, cells, "trial", "axis").squeeze()
        for (axes, names), (gaze, colour) in product(trial_types(grid), GAZES.items()):
            cloud = ends.sel(names).sel(gaze_deg=gaze).to_numpy()
            centre, dots = cloud.mean(axis=0), engine == "population"
            ellipse(axes, centre, np.cov(cloud.T), 1, colour, dots)
            if dots:
                axes.plot(*centre, "o", ms=4, color=colour)
                axes.plot(*on_arc(gaze), "+", ms=9, color=colour)
                axes.plot(*on_arc(0), "*", ms=6, color=BLACK)
            else:
                axes.plot(*np.transpose([on_arc(0), centre]), color=colour, lw=1)
    grid[0, 0].set_ylim(RADIUS_MM - 35, RADIUS_MM + 35)
    label(grid, "Rightward (mm)", "Forward (mm)")
    legend(figure, GAZE_KEY, {"network, 95% interval": "", "network": "o", "fixation": "+"})


def figure_2(study: Study, error: xr.DataArray) -> None:
    title = "Fig. 2. Angular error against the target, and against the target relative to gaze"
    figure, grid = study.figure("fig2", title, 4, 3, sharey=True)
    for block, retinotopic in ((grid[:2], False), (grid[2:], True)):
        for (axes, names), (gaze, colour) in product(trial_types(block), GAZES.items()):
            x = error.target_deg - retinotopic * gaze
            curve(axes, error.sel(names).sel(gaze_deg=gaze), colour, x=x)
            axes.axhline(0, color="0.85", lw=0.8, zorder=0)
        label(block, "Target − gaze (°)" if retinotopic else "Target (°)", "Error (°)")
    legend(figure, GAZE_KEY)


def figure_3(study: Study) -> None:
    title = "Fig. 3. What transforming the target adds, with gaze at −10°"
    figure, grid = study.figure("fig3", title, 2, 3, 3.3)
    gaze = on_arc(FOCUS["gaze_deg"])
    frames = {"retinotopic": (BLUE, "ret", gaze), "body-centred": (RED, "body", 0)}
    for axes, modality in zip(grid[0], TYPES["target_modality"], strict=True):
        cells = design(target_modality=[modality], feedback=["NoFB"]).assign(**FOCUS)
        found = study.beliefs(MODEL, cells, ["target_ret", "target_body"])
        for (colour, name, origin), source in product(frames.values(), (analytic, network)):
            belief = source(found[f"target_{name}"].squeeze())
            # This many SDs enclose 95% of a Gaussian in the plane.
            sds = np.sqrt(-2 * np.log(0.05))
            ellipse(axes, belief.centre + origin, belief.cov, sds, colour, source is network)
        axes.plot(*on_arc(0), "*", color=BLACK)
        axes.plot(*gaze, "+", ms=9, color="0.3")
        axes.set_title(f"a. {modality} target, 95% posterior", fontsize=10)
        axes.set(xlim=(-70, 50), ylim=(RADIUS_MM - 42, RADIUS_MM + 42))
    label(grid[0], "Rightward (mm)", "Forward (mm)")

    cells = design(target_deg=range(-40, 21, 5)).assign(
        target_modality="VIS+PROP", feedback="NoFB", gaze_deg=FOCUS["gaze_deg"]
    )
    x = cells.target_deg - FOCUS["gaze_deg"]
    routes = [("b. Seen", "seen", "vis", RED), ("c. Felt", "felt", "prop", BLUE)]
    for axes, (heading, sense, kind, colour) in zip(grid[1], routes, strict=False):
        nodes = [f"gaze_with_prior_{kind}", f"gaze_for_{sense}_target", f"prior_{kind}"]
        found = study.beliefs(MODEL, cells, nodes)
        for node, look in zip(nodes, ((BLACK,), ("0.6",), (BLACK, True)), strict=True):
            curve(axes, found[node].cov.isel(axis=0, other_axis=0), *look, x=x)
        axes.set(yscale="log", ylim=(15, 2500), ylabel="Variance of gaze (mm²)")
        axes.set_title(f"{heading} target", fontsize=10)
        bias = found[nodes[0]].centre.isel(axis=0) - gaze[0]
        curve(grid[1, 2], bias, colour, x=x)
        if sense == "seen":
            study.claim(
                "A peripheral target pulls the gaze estimate toward itself",
                "rightward bias of the gaze estimate, seen target 10° to the right (mm)",
                bias.sel(target_deg=FOCUS["target_deg"]),
                above=0,
            )
    grid[1, 2].set_title("d. Gaze estimate, into each frame", fontsize=10)
    grid[1, 2].set_ylabel("Rightward bias (mm)")
    for axes in grid[1]:
        axes.set_xlabel("Target − gaze (°)")
    key = {name: colour for name, (colour, *_) in frames.items()}
    key |= {"gaze posterior": BLACK, "gaze likelihood": "0.6"}
    legend(figure, key, {"gaze prior": "--", "fixation": "+"})


def fit_readouts(error: xr.DataArray) -> dict[str, xr.Dataset]:
    """Each readout's predictions once it is fitted to the network, as if to a participant."""
    data = error.isel(run=slice(1, None)).to_dataframe("error_deg").reset_index()
    found = {}
    for name in READOUTS:
        fit = neuralrft.fit(
            MODEL.with_parameters(readout=name),
            data[[*PAPER.columns, "error_deg"]],
            intervals=False,
            rivals=False,
            folds=0,
        )
        table = neuralrft.predict(fit.model(), conditions=conditions(MODEL, PAPER))
        columns = {"error": table.mean_error_deg, "variance": table.sd_error_deg**2}
        found[name] = xr.Dataset({k: analytic(labelled([v], PAPER)) for k, v in columns.items()})
    return found


def figures_4_and_5(study: Study, results: xr.Dataset) -> None:
    within = ["gaze_deg", "target_deg"]
    data = results.sel(readout="INTEG")
    fits = fit_readouts(data.error)
    key = {"INTEG network": BLACK, **{f"{name} fit": c for name, c in READOUTS.items()}}

    title = "Fig. 4. Each readout fitted to the network's errors, centred within trial types"
    figure, grid = study.figure("fig4", title, 2, 3, sharex=True, sharey=True)
    for (axes, names), gaze in product(trial_types(grid), GAZES):

        def centred(error: xr.DataArray, at: dict[str, Any] = names | {"gaze_deg": gaze}) -> Any:
            return (error - error.mean(within)).sel(at)

        for name, colour in READOUTS.items():
            style = "--" if gaze < 0 else "-"
            axes.plot(data.target_deg, centred(fits[name].error), style, color=colour, lw=1.2)
        points(axes, data.target_deg, centred(data.error), BLACK, mfc="w" if gaze < 0 else BLACK)
    label(grid, "Target (°)", "Centred error (°)")
    legend(figure, key, {"analytic model": "", "gaze +10°": "-", "gaze −10°": "--"})

    def by_type(variance: xr.DataArray) -> xr.DataArray:
        return variance.mean(within).stack(type=list(TYPES))

    figure, (left, right) = study.figure("fig5", "Fig. 5. Reach variability", 1, 2, 5)
    observed = by_type(data.variance)
    points(left, range(6), observed - observed.mean("type"), BLACK, zorder=3)
    for name, colour in READOUTS.items():
        fitted = by_type(fits[name].variance)
        left.plot(range(6), fitted - fitted.mean(), color=colour, lw=1.2)
        curve(right, np.sqrt(by_type(results.variance.sel(readout=name))), colour, x=range(6))
    left.set(
        title="a. Fits to the INTEG network (black)",
        ylabel="Variance − mean\n(deg², logarithmic past ±2)",
    )
    # The errors leave RET's variances undetermined, so its fit can lie far from the rest.
    left.set_yscale("symlog", linthresh=2, linscale=2)
    right.set(title="b. One set of parameters", ylabel="SD of error (°)")
    for axes in (left, right):
        axes.set_xticks(range(6), TYPE_NAMES, fontsize=9)
    legend(figure, READOUTS)


def mean_error_claims(study: Study) -> None:
    cells = design(**TYPES).assign(**FOCUS)
    error = by_readout(study, cells, 20).error

    def at(modality: str, feedback: str = "NoFB", readout: str = "INTEG") -> xr.DataArray:
        return error.sel(target_modality=modality, feedback=feedback, readout=readout)

    claim = "Seen targets are overshot away from gaze, felt ones err toward it, both lie between"
    study.claim(claim, "error, VIS NoFB (°)", at("VIS"), above=0)
    study.claim(claim, "error, PROP NoFB, smaller than for VIS (°)", at("PROP"), -at("VIS"), 0)
    study.claim(claim, "error, VIS+PROP NoFB (°)", at("VIS+PROP"), at("PROP"), at("VIS"))
    claim = "Hand feedback shrinks the VIS and VIS+PROP errors"
    for modality in ("VIS", "VIS+PROP"):
        study.claim(claim, f"error, {modality} FB (°)", at(modality, "FB"), 0, at(modality))
    claim = "Hand feedback enlarges the PROP error"
    study.claim(claim, "error, PROP FB (°)", at("PROP", "FB"), below=at("PROP"))
    claim = "RET shows no error for VIS, BODY none for PROP, and RET errs the wrong way for both"
    for readout, modality in (("RET", "VIS"), ("BODY", "PROP")):
        measure = f"error, {readout}, {modality} NoFB (°)"
        study.claim(claim, measure, at(modality, readout=readout), -NO_ERROR_DEG, NO_ERROR_DEG)
    study.claim(claim, "error, RET, VIS+PROP NoFB (°)", at("VIS+PROP", readout="RET"), below=0)


def variability_claims(study: Study, results: xr.Dataset) -> None:
    def judge(claim: str, where: str, variance: xr.DataArray) -> None:
        sd = np.sqrt(variance.mean([d for d in variance.dims if d not in ("run", "readout")]))
        best = min(("RET", "BODY"), key=lambda name: analytic(sd.sel(readout=name)))
        measure = f"SD of INTEG against {best}, the better frame, {where} (°)"
        study.claim(claim, measure, sd.sel(readout="INTEG"), below=sd.sel(readout=best))

    claim = "INTEG varies less than either single frame"
    judge(claim, "pooled", results.variance)
    shared = by_readout(study, PAPER, 0.5, gaze_noise="shared")
    for noise, found in (("independent", results), ("shared", shared)):
        for feedback, modality in product(*TYPES.values()):
            variance = found.variance.sel(feedback=feedback, target_modality=modality)
            judge(
                f"{claim} in each trial type, {noise} gaze noise",
                f"{modality} {feedback}",
                variance,
            )


def figure_6(study: Study) -> None:
    steps = range(-20, 21, 10)
    cells = design(feedback=TYPES["feedback"], target_deg=steps, gaze_deg=steps, hand_deg=steps)
    x, y = on_arc(cells.hand_deg, 150)
    error = study.errors(MODEL, cells.assign(target_modality="VIS", hand_x_mm=x, hand_y_mm=y), 0.5)
    error = error.error.stack(cell=["target_deg", "gaze_deg", "hand_deg"])
    offsets = {name: error[f"{name}_deg"] - error.target_deg for name in ("gaze", "hand")}

    title = "Fig. 6. Errors to seen targets, averaged over the other positions"
    figure, grid = study.figure("fig6", title, 2, 2, sharey=True)
    for row, (name, offset) in zip(grid, offsets.items(), strict=True):
        means = error.groupby(offset.rename("offset")).mean()
        for axes, feedback in zip(row, TYPES["feedback"], strict=True):
            curve(axes, means.sel(feedback=feedback), GREEN)
            axes.set_title(feedback, fontsize=10)
        label(row, f"{name.capitalize()} − target (°)", "Error (°)")
    legend(figure, {})

    def slope(x: xr.DataArray) -> xr.DataArray:
        return (error * x).sum("cell") / (x**2).sum()

    # The hand's own angle averages 0 at each target and gaze, so its slope holds those fixed.
    averaged, direct = slope(offsets["hand"]), slope(error.hand_deg)
    claim = "Errors depend on the hand's position relative to the target"
    for feedback in TYPES["feedback"]:
        measure = f"slope of error on hand − target, {feedback}"
        overall = averaged.sel(feedback=feedback)
        study.claim(f"{claim}, averaged over gaze and target", measure, overall, below=0)
        study.claim(
            f"{claim}, at fixed gaze and target",
            f"{measure}, against a tenth of the averaged slope",
            direct.sel(feedback=feedback),
            below=overall / 10,
        )


def figure_7(study: Study) -> None:
    cells = design(target_modality=["VIS", "PROP"], cursor_shift_x_mm=[-SHIFT_MM, 0, SHIFT_MM])
    error = by_readout(study, cells.assign(feedback="FB", **FOCUS), 10).error
    # A cursor seen to the right sends the reach to the left, by the weight of vision.
    sideways = RADIUS_MM * np.radians(error)
    left, right = (sideways.sel(cursor_shift_x_mm=s, drop=True) for s in (-SHIFT_MM, SHIFT_MM))
    weight = (left - right) / (2 * SHIFT_MM)
    induced = (error - error.sel(cursor_shift_x_mm=0)).sel(readout="INTEG")

    title = "Fig. 7. Vision of the hand counts more for seen targets"
    figure, (first, second) = study.figure("fig7", title, 1, 2, 3.8)
    for modality in ("VIS", "PROP"):
        curve(first, induced.sel(target_modality=modality), GREEN, modality == "PROP")
    first.set(xlabel="Cursor shift (mm)", ylabel="Induced error (°)")
    second.set(xlabel="Target", ylabel="Visual weight of the hand", ylim=(0, 1))
    for name, colour in READOUTS.items():
        levels(second, weight.sel(readout=name), colour, ["VIS", "PROP"])
    legend(figure, READOUTS, {"PROP target": "--"})

    claim = "Vision of the hand counts more for seen than for felt targets, under INTEG alone"
    for name in ("INTEG", "RET", "BODY"):
        seen, felt = (weight.sel(readout=name, target_modality=m) for m in ("VIS", "PROP"))
        bounds = (felt + 0.02, None) if name == "INTEG" else (felt - 0.02, felt + 0.02)
        study.claim(claim, f"weight for VIS against that for PROP ± 0.02, {name}", seen, *bounds)


def main() -> None:
    study = Study(options(__doc__, "mcguire_sabes_2009", trials=1000).parse_args())
    results = by_readout(study, PAPER)
    mean_error_claims(study)
    variability_claims(study, results)
    figure_1(study)
    figure_2(study, results.error.sel(readout="INTEG"))
    figures_4_and_5(study, results)
    figure_6(study)
    figure_7(study)
    figure_3(study)
    study.write()


if __name__ == "__main__":
    main()

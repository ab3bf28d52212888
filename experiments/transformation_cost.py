"""What does a transform cost when spiking neurons carry it out?

McGuire & Sabes (2009) and Abedi Khoozani & Blohm (2018) both assume that a change of reference
frame adds variance. Here a spiking gain field adds gaze to a retinal position. Its cost is the
variance that it adds to that of an exact sum of the same input spikes. The second row shows whether
the number of output spikes still tells the true uncertainty.
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import neuralrft as rft

BASE = {"neurons_per_layer": 400, "duration_ms": 200, "leak_ms": None}
SWEEPS = {
    "neurons_per_layer": ("Neurons a layer", [50, 100, 200, 400, 800, 1600, 3200]),
    "duration_ms": ("Input duration (ms)", [50, 100, 200, 400, 800]),
    "leak_ms": ("Membrane time constant (ms)", [10, 20, 50, 100, 200, 500, 2000]),
}


def measure(setting: str, value: float, trials: int) -> dict[str, object]:
    network = rft.build_network("transform", {**BASE, setting: value})
    result = rft.compare("transform", engine="spiking", network=network, trials=trials)
    table = result.table
    return {
        "setting": setting,
        "value": value,
        "field_neurons": network.layers["output.field"].copies.sum(),
        "inner_spikes": result.run["inner_spikes_per_trial"],
        "added_variance": table.added_variance.mean(),
        "added_variance_se": table.added_variance.sem(),
        "uncertainty_ratio": table.uncertainty_ratio.mean(),
        "uncertainty_ratio_se": table.uncertainty_ratio.sem(),
        "largest_bias_deg": table.paired_bias_deg.abs().max(),
    }


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    grid = figure.subplots(2, len(SWEEPS), sharex="col", sharey="row")
    for (top, bottom), (setting, (label, values)) in zip(grid.T, SWEEPS.items(), strict=True):
        own = table[table.setting == setting]
        for axes, name, factor in ((top, "added_variance", 100), (bottom, "uncertainty_ratio", 1)):
            bars = 1.96 * factor * own[f"{name}_se"]
            axes.errorbar(own.value, factor * own[name], bars, fmt="o-", ms=4, color="#0072B2")
            axes.spines[["top", "right"]].set_visible(False)
        top.set(xscale="log", yscale="log")
        bottom.set_xlabel(label)
        bottom.set_xticks(values, map(str, values), fontsize=9)
        bottom.set_xticks([], minor=True)
        bottom.axhline(1, color="0.7", lw=0.8, zorder=0)
    grid[0, 0].yaxis.set_major_formatter("{x:g}")
    grid[0, 0].set_ylabel("Added variance (%)")
    grid[1, 0].set_ylabel("Variance claimed / analytic")
    figure.suptitle(
        "The cost of one spiking transform (simulated; 95% intervals)\n"
        f"Unless varied: {BASE['neurons_per_layer']} neurons a layer, "
        f"{BASE['duration_ms']} ms of input, no leak",
        fontsize=11,
    )
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=80, help="for each of 25 conditions")
    parser.add_argument("--points", type=int, help="use only this many values of each setting")
    parser.add_argument("--out", type=Path, default=Path("results/transformation-cost"))
    parser.add_argument("--overwrite", action="store_true")
    options = parser.parse_args()
    if options.out.exists() and not options.overwrite:
        parser.exit(1, f"error: {options.out} already exists; choose another or pass --overwrite\n")

    table = pd.DataFrame(
        measure(setting, value, options.trials)
        for setting, (_, values) in SWEEPS.items()
        for value in values[: options.points]
    )
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / "cost.csv", index=False)
    draw(table).savefig(options.out / "cost.png", dpi=110)
    print(table.to_string(index=False, float_format="{:.4g}".format))


if __name__ == "__main__":
    main()

"""What varied tuning widths and gains cost, against the number of neurons.

The cost is the network's mean squared error about the analytic mean, as an excess over the
analytic variance. It includes bias. Each run draws the tuning anew.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.ticker import FixedLocator, LogLocator, NullLocator
from replication import BLUE, RED, Study, options

import neuralrft

TUNINGS = {"uniform": {"width_spread": 0, "gain_spread": 0}, "varied": {}}
#: For each setting that is varied: the other changes, the count on the x axis, and its label.
PANELS = {
    "units_per_width": ({"poisson_layers": False}, "input_units", "Differently tuned input units"),
    "neurons_per_layer": ({}, "neurons", "Neurons in all"),
}


def measure(args: Any) -> Iterator[dict[str, Any]]:
    base = dict(neuralrft.build_network(args.model, args.network).settings)
    for setting, (others, *_) in PANELS.items():
        cases = product(getattr(args, setting), TUNINGS.items(), range(args.runs))
        for value, (tuning, spreads), run in cases:
            seed = args.seed * args.runs + run
            settings = {**base, **others, **spreads, setting: value, "tuning_seed": seed}
            network = neuralrft.build_network(args.model, settings)
            table = neuralrft.compare(
                args.model, network=network, trials=args.trials, seed=seed, workers=args.workers
            ).table
            # A squared sample mean overstates the squared bias by its own variance.
            bias = table.raw_bias_deg**2 - table.network_mean_se_deg**2
            squared_error = table.network_sd_before_motor_deg**2 + bias
            yield {
                "setting": setting,
                "value": value,
                "tuning": tuning,
                "run": run,
                "input_units": sum(network.layers[name].size for name in network.inputs),
                "neurons": network.neurons,
                "excess_error": (squared_error / table.analytic_sd_before_motor_deg**2).mean() - 1,
                "silent_share": table.silent_trials.mean() / args.trials,
            }


def main() -> None:
    parser = options(__doc__, "varied_tuning", trials=300, runs=5)
    parser.set_defaults(network="biological")
    parser.add_argument("--model", default="gaze")
    parser.add_argument("--units-per-width", type=float, nargs="+", default=[1, 2, 4, 8, 16, 32])
    parser.add_argument(
        "--neurons-per-layer", type=int, nargs="+", default=[300, 1000, 3000, 10_000, 30_000]
    )
    study = Study(parser.parse_args())
    table = study.tables["cost"] = pd.DataFrame(measure(study.args))
    means = table.drop(columns="run").groupby(["setting", "tuning", "value"], sort=False).mean()
    print(means.sort_index().to_string(float_format="{:.3f}".format))

    title = f"The cost of varied tuning in {study.args.model}; each dot is one network"
    _, grid = study.figure("cost", title, 1, 2, 4, sharey=True)
    for axes, (setting, (_, count, name)) in zip(grid, PANELS.items(), strict=True):
        for tuning, colour in zip(TUNINGS, (BLUE, RED), strict=True):
            runs = table[(table.setting == setting) & (table.tuning == tuning)]
            mean = runs.groupby("value")[[count, "excess_error"]].mean()
            axes.plot(runs[count], 100 * runs.excess_error, "o", ms=3, alpha=0.5, color=colour)
            axes.plot(mean[count], 100 * mean.excess_error, color=colour, label=tuning)
        axes.axhline(0, color="0.85", lw=0.8, zorder=0)
        axes.set(xscale="log", xlabel=name)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_locator(NullLocator())
    grid[0].set_yscale("symlog", linthresh=10)
    grid[0].set_ylim(bottom=100 * min(table.excess_error.min(), 0) - 1)
    grid[0].yaxis.set_major_locator(FixedLocator([0, 5, 10, 30, 100, 300, 1000]))
    grid[0].yaxis.set_major_formatter("{x:.0f}")
    grid[0].set(
        title="Noiseless inner layers", ylabel="Excess squared error\n(%, logarithmic past 10)"
    )
    grid[1].set(title="Poisson inner layers")
    grid[0].legend(frameon=False)
    study.write()


if __name__ == "__main__":
    main()

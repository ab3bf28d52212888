"""Predictions for reaches while both gaze and head roll vary, which neither paper tested."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from replication import (
    BLACK,
    BLUE,
    GREEN,
    NO_ERROR_DEG,
    PINK,
    RED,
    Study,
    curve,
    design,
    label,
    legend,
    options,
    signed,
)

import neuralrft

MODEL = neuralrft.load_model(f"{Path(__file__).parents[1]}/networks/gaze_and_head_roll.py:model")
RADIUS_MM, SHIFT_MM = MODEL.parameters.radius_mm, 20
#: The same network, judged by how far the reach overshoots, in mm.
IN_DEPTH = replace(
    MODEL,
    error=lambda reach, c, p: np.hypot(c.hand_x_mm + reach[0], c.hand_y_mm + reach[1]) - RADIUS_MM,
    circular=False,
)
ROLLS = {-30: BLUE, 0: BLACK, 30: RED}
MODALITIES = {"VIS": GREEN, "PROP": PINK}


def main() -> None:
    study = Study(options(__doc__, "gaze_and_head_roll", trials=200).parse_args())
    title = "Predictions for gaze and head roll together"
    figure, (top, bottom) = study.figure("predictions", title, 2, 3, 3.5)

    cells = design(feedback=["NoFB", "FB"], head_roll_deg=list(ROLLS), target_deg=range(-20, 21, 5))
    cells = cells.assign(target_modality="VIS", gaze_deg=-10)
    angle = study.errors(MODEL, cells).error
    depth = study.errors(IN_DEPTH, cells).error.sel(feedback="NoFB")
    panels = {
        "Seen target, unseen hand": (angle.sel(feedback="NoFB"), "Error (°)"),
        "Seen target, seen hand": (angle.sel(feedback="FB"), "Error (°)"),
        "Seen target, unseen hand: depth": (depth, "Overshoot (mm)"),
    }
    for axes, (heading, (values, unit)) in zip(top, panels.items(), strict=True):
        for roll, colour in ROLLS.items():
            curve(axes, values.sel(head_roll_deg=roll), colour)
        axes.set(xlabel="Target (°), with gaze at −10°", ylabel=unit)
        axes.set_title(heading, fontsize=10)
    top[1].sharey(top[0])

    cells = design(
        target_modality=list(MODALITIES),
        head_roll_deg=range(-30, 31, 15),
        cursor_shift_x_mm=[-SHIFT_MM, 0, SHIFT_MM],
    )
    shifted = study.errors(MODEL, cells.assign(feedback="FB", target_deg=0, gaze_deg=-10), 5)
    left, right = (shifted.error.sel(cursor_shift_x_mm=s, drop=True) for s in (-SHIFT_MM, SHIFT_MM))
    weight = RADIUS_MM * np.radians(left - right) / (2 * SHIFT_MM)
    plain = shifted.sel(cursor_shift_x_mm=0)
    sd = np.sqrt(plain.variance)
    panels = {"Error (°)": plain.error, "SD of error (°)": sd, "Visual weight of the hand": weight}
    for axes, (unit, values) in zip(bottom, panels.items(), strict=True):
        for modality, colour in MODALITIES.items():
            curve(axes, values.sel(target_modality=modality), colour)
        label(axes, "Head roll (°)", unit)
        axes.set_title("Seen hand, target 0°, gaze −10°", fontsize=10)
    rolls = {f"roll {signed(roll)}": colour for roll, colour in ROLLS.items()}
    legend(figure, rolls | {f"{name} target": colour for name, colour in MODALITIES.items()})

    turn, reach = ((x.sel(head_roll_deg=30) - x.sel(head_roll_deg=-30)) / 2 for x in (angle, depth))
    unseen, seen = (turn.sel(feedback=f).mean("target_deg") for f in ("NoFB", "FB"))
    claim = "Roll turns reaches toward itself mostly when the hand is seen"
    study.claim(claim, "effect of 30° of roll, FB (°)", seen, above=NO_ERROR_DEG)
    study.claim(
        claim, "that effect in NoFB, against ± a third of it (°)", unseen, -seen / 3, seen / 3
    )
    claim = "Clockwise roll shortens reaches to the right of gaze and lengthens those to its left"
    study.claim(claim, "effect 30° right of gaze (mm)", reach.sel(target_deg=20), below=0)
    study.claim(claim, "effect 10° left of gaze (mm)", reach.sel(target_deg=-20), above=0)
    for claim, values, side in (
        ("Roll lowers the visual weight of the hand", weight, "below"),
        ("Roll makes reaches from a seen hand more variable", sd, "above"),
    ):
        seen_target = values.sel(target_modality="VIS")
        rolled = seen_target.sel(head_roll_deg=[-30, 30]).mean("head_roll_deg")
        upright = seen_target.sel(head_roll_deg=0)
        study.claim(claim, "at ±30° against upright, VIS", rolled, **{side: upright})
    study.write()


if __name__ == "__main__":
    main()

"""Looking toward a source that is heard by the head and seen by the eye. Right is positive."""

import numpy as np

import neuralrft as rft

MAX_DELAY_US = 700  # between the ears, for a sound straight to one side


class Noise(rft.Parameters):
    delay_var: float = 400.0  # µs²
    eye_var: float = 2.0  # deg²
    light_var: float = 4.0  # deg²


def wire(p: Noise) -> rft.Node:
    delay = rft.signal(
        "delay", lambda c: MAX_DELAY_US * np.sin(np.radians(c.sound_deg)), p.delay_var, unit="µs"
    )
    eye = rft.signal("eye", lambda c: c.eye_deg, p.eye_var)
    light = rft.signal("light", lambda c: c.sound_deg + c.conflict_deg - c.eye_deg, p.light_var)
    sound = rft.transform(
        "sound", lambda d: np.degrees(np.arcsin(d / MAX_DELAY_US)), delay, unit="deg"
    )
    return rft.integrate("saccade", rft.subtract("sound_on_retina", sound, eye), light)


model = rft.Model(
    name="sound-and-light",
    parameters=Noise(),
    wire=wire,
    columns=[
        rft.Column("sound_deg", (-45, 45)),
        rft.Column("eye_deg", (-20, 20)),
        rft.Column("conflict_deg", (-5, 5), default=0.0),
    ],
    design=rft.grid(sound_deg=range(-45, 46, 15), eye_deg=(-15, 15), conflict_deg=(-5, 0, 5)),
    error=lambda saccade, c, p: saccade + c.eye_deg - c.sound_deg,
)

"""Drawing random effects, errors and responses from a model at stated parameters."""

from longmix.simulation.effects import draw_effects, fixed_predictor
from longmix.simulation.responses import draw_given, draw_responses, generator
from longmix.simulation.transitions import draw_design, redrawn
from longmix.simulation.whitening import colour, whiten

__all__ = [
    "colour",
    "draw_design",
    "draw_effects",
    "draw_given",
    "draw_responses",
    "fixed_predictor",
    "generator",
    "redrawn",
    "whiten",
]

"""Building blocks for plugins. Each is a frozen attrs class or a plain function, so it compiles with its user.

Parts are compiled without bounds checks, to run in vector lanes, so each checks the sizes that it is given.
"""

from rlsim.contract.masks import MaskLayout
from rlsim.contract.policy import actor_for
from rlsim.contract.rows import load, store, stretch
from rlsim.contract.sampling import argmax_with_ties, best, break_tie, draw
from rlsim.contract.spaces import element_names, integer_elements, is_integer, leaves, zeros
from rlsim.parts.factored import FactoredSoftmax
from rlsim.parts.heads import Gaussian, Softmax, head_for
from rlsim.parts.inputs import inputs_for, ranges
from rlsim.parts.learners import DiscountingAgent, GradientAgent, require_policy
from rlsim.parts.network import Network, network_for
from rlsim.parts.normalizers import RunningMoments, Unchanged, unknown_ranges
from rlsim.parts.optimizer import Optimizer, norm
from rlsim.parts.returns import ReturnSums, add_reward, advantages, standardizer
from rlsim.parts.schedule import Schedule
from rlsim.parts.table import Table, TablePolicy
from rlsim.parts.uniform import any_allowed, count_allowed, uniform_over
from rlsim.parts.vectors import add_scaled, clear, scale

__all__ = [
    "DiscountingAgent",
    "FactoredSoftmax",
    "Gaussian",
    "GradientAgent",
    "MaskLayout",
    "Network",
    "Optimizer",
    "ReturnSums",
    "RunningMoments",
    "Schedule",
    "Softmax",
    "Table",
    "TablePolicy",
    "Unchanged",
    "add_reward",
    "add_scaled",
    "advantages",
    "any_allowed",
    "actor_for",
    "best",
    "break_tie",
    "clear",
    "count_allowed",
    "draw",
    "element_names",
    "head_for",
    "inputs_for",
    "is_integer",
    "argmax_with_ties",
    "leaves",
    "load",
    "network_for",
    "norm",
    "ranges",
    "require_policy",
    "scale",
    "standardizer",
    "store",
    "stretch",
    "uniform_over",
    "unknown_ranges",
    "integer_elements",
    "zeros",
]

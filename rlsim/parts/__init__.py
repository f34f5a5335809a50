"""Building blocks for plugins. Each is a frozen attrs class or a plain function, so it compiles with its user.

None keeps anything from one call to the next. An array that one returns is new, or a view of one that it was given.
"""

from rlsim.contract.masks import MaskLayout as MaskLayout
from rlsim.contract.parallel import together as together
from rlsim.contract.policy import actor_for as actor_for
from rlsim.contract.policy import choice_in as choice_in
from rlsim.contract.rows import load as load
from rlsim.contract.rows import mask_of as mask_of
from rlsim.contract.rows import store as store
from rlsim.contract.sampling import argmax_with_ties as argmax_with_ties
from rlsim.contract.sampling import break_tie as break_tie
from rlsim.contract.sampling import random_argmax as random_argmax
from rlsim.contract.sampling import sample_categorical as sample_categorical
from rlsim.contract.spaces import element_names as element_names
from rlsim.contract.spaces import integer_elements as integer_elements
from rlsim.contract.spaces import is_integer as is_integer
from rlsim.contract.spaces import zeros as zeros
from rlsim.parts.heads import head_for as head_for
from rlsim.parts.heads.base import Head as Head
from rlsim.parts.heads.base import Parameters as Parameters
from rlsim.parts.heads.gaussian import Gaussian as Gaussian
from rlsim.parts.heads.squashed import SquashedGaussian as SquashedGaussian
from rlsim.parts.inputs import Inputs as Inputs
from rlsim.parts.learners import DiscountingAgent as DiscountingAgent
from rlsim.parts.learners import GradientAgent as GradientAgent
from rlsim.parts.learners import OffPolicyAgent as OffPolicyAgent
from rlsim.parts.learners import require_policy as require_policy
from rlsim.parts.network import Activation as Activation
from rlsim.parts.network import Linear as Linear
from rlsim.parts.network import Network as Network
from rlsim.parts.network_values import NetworkValues as NetworkValues
from rlsim.parts.normalizers import ranges as ranges
from rlsim.parts.normalizers import unknown_ranges as unknown_ranges
from rlsim.parts.optimizer import Optimizer as Optimizer
from rlsim.parts.optimizer import is_finite as is_finite
from rlsim.parts.optimizer import norm as norm
from rlsim.parts.replay import Replay as Replay
from rlsim.parts.replay import ReplayBuffer as ReplayBuffer
from rlsim.parts.returns import ReturnSums as ReturnSums
from rlsim.parts.returns import add_reward as add_reward
from rlsim.parts.returns import generalized_advantages as generalized_advantages
from rlsim.parts.returns import root_mean_square as root_mean_square
from rlsim.parts.returns import standardize as standardize
from rlsim.parts.returns import standardizer as standardizer
from rlsim.parts.schedule import Schedule as Schedule
from rlsim.parts.table import TablePolicy as TablePolicy
from rlsim.parts.table_values import Table as Table
from rlsim.parts.uniform import count_allowed as count_allowed
from rlsim.parts.uniform import random_allowed as random_allowed
from rlsim.parts.uniform import uniform_over as uniform_over

"""Distributions over actions, given a network's outputs. `base.Head` says what each can do."""

from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import is_integer
from rlsim.parts.heads.base import Head
from rlsim.parts.heads.factored import FactoredSoftmax
from rlsim.parts.heads.gaussian import Gaussian
from rlsim.parts.heads.softmax import Sigmoid, Softmax


def head_for(problem: Problem, factored: bool = False) -> Head:
    if not is_integer(problem.actions):
        return Gaussian(problem.actions)
    if factored and not problem.choices:
        return FactoredSoftmax(problem.actions)
    if problem.restricted and not problem.choices:
        raise InputError("The environment masks each element of an action apart, so each needs its own softmax.")
    if problem.choices == 2 and not problem.restricted:
        return Sigmoid(problem.actions, restricted=False)
    return Softmax(problem.actions, problem.restricted)

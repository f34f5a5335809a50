"""A PyTorch policy. `save` and `load` put its weights into snapshots, so any moment of a run can be revisited.

rlsim run cartpole torch-policy --plugin examples/torch_policy.py --episodes 200 --seed 0 -o a.h5
rlsim explain a.h5 --step 1000 --plugin examples/torch_policy.py
rlsim fork a.h5 --at 1000 learning_rate=0.001 -o b.h5 --plugin examples/torch_policy.py
rlsim run cartpole torch-policy --from a.h5 --at 1000 --agent frozen --plugin examples/torch_policy.py
"""

from typing import NamedTuple, Self

import attrs
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from rlsim import Array, Box, GradientPolicy, InputError, Rng, setting


class Saved(NamedTuple):
    weights: Array  # becomes the dataset snapshots/policy/weights


@attrs.frozen
class TorchPolicy(GradientPolicy):
    """A softmax over a PyTorch network. Its memory is the network itself."""

    hidden: int = setting(32, "units in the hidden layer", at_least=1)

    compiled = False

    def prepare(self) -> Self:
        if not isinstance(self.problem.observations, Box) or not self.problem.choices:
            raise InputError("torch-policy needs Box observations and Discrete actions, as cartpole has.")
        return self

    def network(self, seed: int = 0) -> torch.nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return torch.nn.Sequential(
                torch.nn.Linear(self.problem.observations.size, self.hidden),
                torch.nn.Tanh(),
                torch.nn.Linear(self.hidden, self.problem.choices),
            ).double()

    @property
    def size(self) -> int:
        return (self.problem.observations.size + 1) * self.hidden + (self.hidden + 1) * self.problem.choices

    def start(self, rng: Rng) -> torch.nn.Module:
        return self.network(rng.seed())

    def save(self, held: torch.nn.Module) -> Saved:
        return Saved(parameters_to_vector(held.parameters()).detach().numpy())

    def load(self, saved: Saved) -> torch.nn.Module:
        network = self.network()
        vector_to_parameters(torch.tensor(saved.weights), network.parameters())
        return network

    def log_chances(self, network: torch.nn.Module, observation: Array, allowed: Array) -> torch.Tensor:
        logits = network(torch.tensor(observation, dtype=torch.float64))
        return logits.masked_fill(torch.tensor(allowed == 0), -1e30).log_softmax(0)

    @torch.no_grad()
    def probabilities(self, memory: torch.nn.Module, observation: Array, allowed: Array) -> Array:
        return self.log_chances(memory, observation, allowed).exp().numpy()  # the inherited `act` draws from these

    @torch.no_grad()
    def log_probability(self, memory: torch.nn.Module, observation: Array, allowed: Array, action: int) -> float:
        return self.log_chances(memory, observation, allowed)[action].item()

    def add_gradient(
        self,
        memory: torch.nn.Module,
        observation: Array,
        allowed: Array,
        action: int,
        weight: float,
        bonus: float,
        total: Array,
    ) -> tuple[float, float]:
        logs = self.log_chances(memory, observation, allowed)
        entropy = -(logs.exp() * logs).sum()
        gradients = torch.autograd.grad(weight * logs[action] + bonus * entropy, list(memory.parameters()))
        total[: self.size] += parameters_to_vector(gradients).numpy()
        return logs[action].item(), entropy.item()

    @torch.no_grad()
    def ascend(self, memory: torch.nn.Module, change: Array) -> torch.nn.Module:
        vector_to_parameters(parameters_to_vector(memory.parameters()) + torch.tensor(change), memory.parameters())
        return memory

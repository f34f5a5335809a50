"""Networks, and the gradients of the agents that use them, against PyTorch."""

import platform

import numpy as np
import pytest
from support import assert_same, cli, needs

from rlsim import Rng, Step
from rlsim.contract.parallel import elementwise
from rlsim.loading.plugin_set import assemble, choose, classes_of
from rlsim.loading.settings import route
from rlsim.parts import Linear, Network, Optimizer

RANDOM = np.random.default_rng(0)


@pytest.fixture
def torch():
    needs(module="torch")
    import torch

    return torch


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def leaf(torch, values):
    return torch.tensor(np.asarray(values), dtype=torch.float64, requires_grad=True)


def through(torch, network, parameters, values, activation):
    for layer in network.layers:
        matrix = parameters[layer.first_parameter :][: layer.size].reshape(-1, layer.outputs)
        values = torch.as_tensor(values).double() @ matrix[: layer.inputs] + (matrix[-1] if layer.bias else 0)
        values = values if layer is network.layers[-1] else getattr(torch, activation)(values)
    return values


def assert_close(ours, theirs):
    theirs = theirs.detach().numpy()
    assert np.abs(theirs).max() > 0
    assert np.abs(ours - theirs).max() <= 2e-5 * np.abs(theirs).max()


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize(
    ("rows", "inputs", "hidden", "outputs", "bias"),
    [
        (64, 4, [64, 64], 2, True),
        (1, 1, [7], 1, True),
        (37, 19, [17, 3, 113], 5, False),
        (9, 70, [256], 33, True),
        (5, 3, [], 2, True),
    ],
)
def test_outputs_and_gradients(torch, activation, rows, inputs, hidden, outputs, bias):
    network = (Network if hidden else Linear).of(inputs, hidden, outputs, activation, bias)
    parameters = network.initial(Rng(1)) + 0.05 * normal(network.size)
    batch, by_outputs = normal(rows, inputs), normal(rows, outputs)
    forward = network.forward(parameters, batch)

    their_parameters, their_batch = leaf(torch, parameters), leaf(torch, batch)
    expected = through(torch, network, their_parameters, their_batch, activation)
    expected.backward(torch.tensor(by_outputs).double())
    assert_close(forward.outputs, expected)
    assert_close(network.backward(parameters, forward, by_outputs), their_parameters.grad)
    assert_close(network.by_inputs(parameters, forward, by_outputs), their_batch.grad)
    assert np.array_equal(network.forward(parameters, batch[-1:]).outputs[0], forward.outputs[-1])


def test_tanh_is_right_to_a_few_last_places():
    network = Network.of(1, [1], 1, bias=False)
    x = np.linspace(-12, 12, 200_001, dtype=np.float32)[:, None]
    y = network.forward(np.ones(2, np.float32), x).outputs
    assert np.abs(y - np.tanh(x.astype(float))).max() < 4e-7 and np.abs(y).max() <= 1


def test_arrays_that_do_not_fit_are_refused():
    network = Network.of(3, [8], 2)
    parameters = network.initial(Rng(0))
    forward = network.forward(parameters, normal(5, 3))
    with pytest.raises(ValueError, match="shape"):
        network.forward(parameters, normal(5, 4))
    with pytest.raises(ValueError, match="shape"):
        network.backward(parameters, forward, normal(6, 2))
    with pytest.raises(ValueError, match="reshape"):
        network.forward(parameters[:-1], normal(5, 3))
    with pytest.raises(TypeError, match="float32"):
        network.forward(parameters, np.zeros((5, 3)))
    with pytest.raises(ValueError, match="shape"):
        elementwise(lambda x, y: (x + y,), normal(3), normal(1))


def test_adam_in_float32(torch):
    adam, parameters = Optimizer(50, dtype=np.float32), normal(50)
    theirs = leaf(torch, parameters)
    moments, their_adam = adam.start(), torch.optim.Adam([theirs], 0.01, maximize=True)
    for updates in range(30):
        gradient = normal(50)
        theirs.grad = torch.tensor(gradient).double()
        their_adam.step()
        adam.update(gradient, moments, updates, 0.01)
        parameters += gradient
    assert_close(parameters, theirs)


def with_steps(environment, name, count, envs=1, **settings):
    """An agent, with random steps in its buffer."""
    refs = choose(environment, name, None, settings, ())
    plugins = assemble(refs, route(settings, classes_of(refs)), envs=envs)
    agent, problem = plugins.agent, plugins.problem
    notes, memory = agent.start(Rng(0)), plugins.policy.start(Rng(1))
    memory.weights[:] += 0.2 * normal(len(memory.weights))
    buffer = agent.buffer if name == "ppo" else agent.replay_buffer
    for _ in range(count):
        action = RANDOM.integers(problem.choices) if problem.choices else RANDOM.uniform(-2, 2, 1)
        seen, ending, mask = normal(2, problem.observations.size), RANDOM.random(), np.ones(problem.mask_size, "u1")
        step = Step(
            seen[0], mask, action, RANDOM.uniform(0.2, 0.8), RANDOM.normal(), ending < 0.1, ending > 0.9, seen[1], mask
        )
        buffer.add(notes[0], step)
    return agent, notes, memory, notes[0].steps


@pytest.mark.parametrize(("double", "n_step", "envs"), [(True, 3, 2), (False, 1, 1)])
def test_dqn_descends_the_huber_loss(torch, double, n_step, envs):
    agent, notes, memory, steps = with_steps(
        "acrobot", "dqn", 50, envs, double=double, n_step=n_step, buffer=32, huber=1
    )
    notes.target[:] = memory.weights + 0.1 * normal(len(memory.weights))
    weights, rows = leaf(torch, memory.weights), np.arange(32)

    def values(parameters, observations):
        inputs = agent.q.inputs.batch(memory.statistics, observations, rows)
        return through(torch, agent.q.network, parameters, inputs, "relu")

    older = values(leaf(torch, notes.target), steps.next_observation).detach()
    following = older[rows, (values(weights, steps.next_observation) if double else older).argmax(1)]

    def target(step, left):
        row = step % 32
        if steps.terminated[row]:
            return steps.reward[row]
        stops = left == 1 or steps.truncated[row] or step + envs >= 50
        return steps.reward[row] + 0.99 * (float(following[row]) if stops else target(step + envs, left - 1))

    targets = torch.tensor([target(row + 32 if row < 18 else row, n_step) for row in rows])
    loss = torch.nn.functional.huber_loss(values(weights, steps.observation)[rows, steps.action], targets)
    (-loss).backward()
    gradient, our_loss, _ = agent.gradient(notes, memory, rows)
    assert_close(gradient, weights.grad)
    assert our_loss == pytest.approx(loss.item(), rel=1e-5)


def test_sac_follows_its_three_objectives(torch):
    agent, notes, memory, steps = with_steps("pendulum", "sac", 40, buffer=40)
    notes.critics[:] += 0.1 * normal(*notes.critics.shape)
    rows, weights, alpha = np.arange(40), leaf(torch, memory.weights), notes.temperature

    def soft_values(critics, observations):
        inputs = torch.tensor(agent.policy.inputs.batch(memory.statistics, observations, rows)).double()
        mean, raw = through(torch, agent.policy.network, weights, inputs, "relu").T
        deviation = (-1.5 + 3.5 * (raw + 0.25) / (1 + (raw + 0.25) ** 2).sqrt()).exp()
        unsquashed = mean + deviation * torch.tensor(Rng(5).normal(size=40))
        slope = torch.distributions.TanhTransform().log_abs_det_jacobian(unsquashed, unsquashed.tanh())
        log_density = torch.distributions.Normal(mean, deviation).log_prob(unsquashed) - slope
        both = torch.column_stack([inputs, unsquashed.tanh()])
        values = [through(torch, agent.critic, leaf(torch, critic), both, "relu")[:, 0] for critic in critics]
        return torch.minimum(*values) - alpha * log_density

    agent.write_targets(notes, memory, rows, targets := np.zeros(40), Rng(5))
    future = soft_values(notes.targets, steps.next_observation) * torch.tensor(~steps.terminated)
    assert_close(targets, torch.tensor(steps.reward) + 0.99 * future)

    soft_values(notes.critics, steps.observation).mean().backward()
    actions = agent.draw(memory, steps.observation, rows, Rng(5))
    values, slopes = np.zeros((2, 40), "f4"), np.zeros((2, 40, 4), "f4")
    for twin in range(2):
        agent.criticise(notes.critics[twin], actions.critic_inputs, values[twin], slopes[twin])
    assert_close(agent.policy_gradient(memory, actions, values, slopes, alpha), weights.grad)

    taken, critic = agent.with_taken_actions(actions.critic_inputs, steps.action, rows), leaf(torch, notes.critics[0])
    assert taken[:, -1] == pytest.approx(steps.action[:, 0] / 2)
    (-0.5 * (through(torch, agent.critic, critic, taken, "relu")[:, 0] - torch.tensor(targets)) ** 2).mean().backward()
    agent.train_critic(notes, 0, taken, targets)
    assert_close(notes.critic_moments[0, 0] * 10, critic.grad)  # Adam's first mean is a tenth of the gradient
    assert agent.tune_temperature(notes, entropy=5.0) < alpha


def test_ppo_climbs_its_objectives_with_copies_kept_apart(torch):
    agent, notes, memory, steps = with_steps("acrobot", "ppo", 48, 3, rollout=48, hidden=[16], entropy_bonus=0.3)
    notes.critic[:] += 0.3 * normal(len(notes.critic))
    for row in range(45):  # as in a real rollout
        if not (steps.terminated[row] or steps.truncated[row]):
            steps.next_observation[row] = steps.observation[row + 3]
    rows, critic, weights = np.arange(48), leaf(torch, notes.critic), leaf(torch, memory.weights)
    inputs, next_inputs = (
        agent.critic_input.batch(notes.statistics, one, rows) for one in (steps.observation, steps.next_observation)
    )
    values, next_values = (through(torch, agent.critic, critic, one, "tanh")[:, 0] for one in (inputs, next_inputs))
    errors = (torch.tensor(steps.reward) + 0.99 * next_values * torch.tensor(~steps.terminated) - values).tolist()

    def advantage(row):
        ends = steps.terminated[row] or steps.truncated[row] or row >= 45
        return errors[row] + (0 if ends else 0.99 * 0.8 * advantage(row + 3))

    advantages = torch.tensor(list(map(advantage, rows)))
    (-0.5 * (values - (values.detach() + advantages)) ** 2).mean().backward()
    agent.estimate(notes, memory)
    assert_close(agent.critic_gradient(notes, rows)[0], critic.grad)

    advantages = (advantages - advantages.mean()) / advantages.std(correction=0)
    policy = torch.distributions.Categorical(logits=through(torch, agent.policy.network, weights, inputs, "tanh"))
    ratios = policy.log_prob(torch.tensor(steps.action)).exp() / torch.tensor(steps.probability)
    (torch.minimum(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages) + 0.3 * policy.entropy()).mean().backward()
    agent.add_policy_gradient(notes, memory, rows, gradient := np.zeros(agent.policy.size))
    assert_close(gradient, weights.grad)


def test_a_squashed_action_has_its_density_and_score(torch):
    agent, _, memory, steps = with_steps("pendulum", "sac", 1, buffer=1)
    policy, weights, seen, nothing = agent.policy, leaf(torch, memory.weights), steps.observation[0], np.zeros(0, "u1")
    action, density = policy.act(memory, seen, nothing, Rng(3))
    mean, raw = through(torch, policy.network, weights, policy.inputs.one(memory.statistics, seen), "relu")[0]
    deviation = (-1.5 + 3.5 * (raw + 0.25) / (1 + (raw + 0.25) ** 2).sqrt()).exp()
    transforms = [torch.distributions.TanhTransform(), torch.distributions.AffineTransform(0, 2)]
    theirs = torch.distributions.TransformedDistribution(torch.distributions.Normal(mean, deviation), transforms)
    (log_density := theirs.log_prob(torch.tensor(action[0]))).backward()
    assert density == pytest.approx(log_density.exp().item(), rel=1e-4)
    policy.add_gradient(memory, seen, nothing, action, 1.0, 0.0, gradient := np.zeros(policy.size))
    assert_close(gradient, weights.grad)


@pytest.mark.long
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names other x86 processors")
@pytest.mark.parametrize("processor", ["haswell", "generic"])
def test_the_bits_are_the_same_on_other_processors(processor):
    line = "run pendulum sac hidden=[17,70] warmup=20 minibatch=13 --steps 60 --seed 0"
    cli(line, "-o", "here.h5")
    cli(line, "-o", "there.h5", env={"NUMBA_CPU_NAME": processor})
    assert_same("here.h5", "there.h5")

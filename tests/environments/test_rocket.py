import math

import numpy as np
import pytest
from rlsim_plugins.environments.rocket import Flight, Rocket

import rlsim
from rlsim import InputError, Rng


def fly(place, heading, speed, target=(50.0, 80.0), velocity=(0.0, 0.0), facing=0.0, key=0, **settings):
    return Rocket(**settings).step(Flight(*place, *target, *velocity, facing), np.array([heading, speed]), Rng(key))


def motion(outcome):
    return pytest.approx((*outcome.state[:2], *outcome.state[4:6]), abs=1e-12)


@pytest.mark.parametrize(("heading", "x", "y"), [(0, 4, 0), (90, 0, 4), (180, -4, 0), (270, 0, -4), (60, 2, 12**0.5)])
def test_headings_turn_anticlockwise_from_the_x_axis(heading, x, y):
    outcome = fly((20.0, 30.0), heading, 4.0)
    assert motion(outcome) == (20 + x, 30 + y, x, y)
    assert (outcome.reward, outcome.info, outcome.terminated) == (-1, (0, 0, 0), False)


@pytest.mark.parametrize(
    ("place", "velocity", "after"),
    [
        ((99, 20), (3, 4), (100, 24, -3, 4)),
        ((1, 20), (-3, 4), (0, 24, 3, 4)),
        ((20, 59), (3, 4), (23, 60, 3, -4)),
        ((20, 1), (3, -4), (23, 0, 3, 4)),
        ((99, 59), (3, 4), (100, 60, -3, -4)),
        ((1, 59), (-3, 4), (0, 60, 3, -4)),
        ((99, 1), (3, -4), (100, 0, -3, 4)),
        ((1, 1), (-3, -4), (0, 0, 3, 4)),
    ],
)
def test_edges_and_corners_reflect_and_cost_once(place, velocity, after):
    outcome = fly(place, math.degrees(math.atan2(velocity[1], velocity[0])), 5.0, target=(50, 30), height=60.0)
    assert motion(outcome) == after
    assert outcome.state.heading == pytest.approx(math.degrees(math.atan2(after[3], after[2])) % 360)
    assert (outcome.reward, outcome.info) == (-6, (0, 1, 0))


@pytest.mark.parametrize(
    ("place", "heading"),
    [((0, 50), 90), ((0, 50), 270), ((100, 50), 90), ((100, 50), 270), ((50, 0), 0), ((50, 0), 180), ((50, 0), 360)],
)
def test_flying_along_an_edge_does_not_cross_it(place, heading):
    assert fly(place, float(heading), 5.0).info == (0, 0, 0)


@pytest.mark.parametrize(("asked", "got", "reward"), [(0.0, 0, -1), (5.0, 5, -1), (5.001, 5, -2), (10.0, 5, -2)])
def test_speed_is_capped_and_asking_for_more_costs(asked, got, reward):
    outcome = fly((20.0, 30.0), 0.0, asked)
    assert motion(outcome) == (20 + got, 30, got, 0)
    assert (outcome.reward, outcome.info) == (reward, (0, 0, asked > 5))


def test_the_cap_as_it_is_recorded_is_not_too_fast():
    assert float(np.float32(0.1)) > 0.1
    assert fly((20.0, 30.0), 0.0, float(np.float32(0.1)), max_speed=0.1).info == (0, 0, 0)


def test_a_hit_needs_the_target_within_the_radius():
    hit, miss = fly((20.0, 30.0), 0.0, 5.0, target=(30.0, 30.0)), fly((20.0, 30.0), 0.0, 5.0, target=(30.01, 30.0))
    assert (hit.reward, hit.info, hit.terminated) == (10, (1, 0, 0), False)
    assert (miss.reward, miss.info, miss.state[2:4]) == (-1, (0, 0, 0), (30.01, 30))


def test_a_new_target_is_uniform_over_what_is_out_of_reach():
    places = np.array([fly((50.0, 50.0), 0, 0.0, (51, 50), key=key, radius=30.0).state[2:4] for key in range(4000)])
    distances = np.hypot(*(places - 50).T)
    assert distances.min() > 30
    assert 0 <= places.min() < 1 < 99 < places.max() <= 100
    assert (distances < 50).mean() == pytest.approx(math.pi * (50**2 - 30**2) / (100**2 - math.pi * 30**2), abs=0.03)
    assert places.mean(axis=0) == pytest.approx([50, 50], abs=2)


def test_an_episode_starts_at_rest_and_out_of_reach():
    for key in range(200):
        state = Rocket(radius=40.0).reset(Rng(key))
        assert math.dist(state[:2], state[2:4]) > 40
        assert state[4:6] == (0, 0)


def test_each_reward_is_a_setting_and_they_add_up():
    prices = {"hit_reward": 1000.0, "step_reward": -300.0, "edge_reward": -70.0, "overspeed_reward": -20.0}
    assert fly((99.0, 50.0), 0.0, 9.0, (98, 50), **prices).reward == 1000 - 70 - 20
    assert fly((99.0, 50.0), 0.0, 9.0, **prices).reward == -300 - 70 - 20
    assert fly((20.0, 30.0), 0.0, 9.0, speed_bonus=0.5).reward == -2 + 0.5 * 5
    assert fly((50.0, 30.0), 90.0, 4.0, closing_bonus=2.0).reward == pytest.approx(-1 + 2 * 4)
    assert fly((50.0, 30.0), 270.0, 4.0, closing_bonus=2.0).reward == pytest.approx(-1 - 2 * 4)
    assert fly((50.0, 72.0), 90.0, 4.0, closing_bonus=2.0).reward == pytest.approx(10 + 2 * 4)  # not to the new target


def test_inertia_limits_turns_the_short_way_round_and_changes_of_speed():
    assert fly((20.0, 30.0), 300.0, 5.0, facing=10.0, max_turn=30.0).state.heading == pytest.approx(340)
    assert fly((20.0, 30.0), 20.0, 5.0, facing=10.0, max_turn=30.0).state.heading == pytest.approx(20)
    assert motion(fly((20.0, 30.0), 0.0, 5.0, velocity=(2, 0), max_acceleration=0.5)) == (22.5, 30, 2.5, 0)
    assert motion(fly((20.0, 30.0), 0.0, 0.0, velocity=(2, 0), max_acceleration=0.5)) == (21.5, 30, 1.5, 0)


def test_a_field_with_no_room_for_a_target_is_refused():
    with pytest.raises(InputError, match="radius"):
        rlsim.run("rocket", "pilot", radius=80)


def test_pilot_hits_about_every_ten_steps():
    flown = rlsim.run("rocket", "pilot", episodes=100, runs=10, seed=0)
    assert 1 / flown["hit"].mean() == pytest.approx(10, abs=0.3)
    assert flown.episodes()["total_reward"].mean() == pytest.approx(21, abs=3)
    assert not flown["overspeed"].any()
    assert set(flown.episodes()["length"]) == {200}

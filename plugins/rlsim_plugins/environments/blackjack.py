import functools
import itertools
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from rlsim import Array, Coordinate, Discrete, Environment, Outcome, Problem, Rng, hookimpl
from rlsim.scene import Moment, Scene, Text

STICK, HIT = range(2)
CARDS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10)
LOWEST = 4  # of a player's sums
SUMS = range(LOWEST, 23)  # 22 stands for any that is bust
BUST = 0
NATURAL = 22
ENDINGS = BUST, 17, 18, 19, 20, 21, NATURAL  # of the dealer's hand


class Hand(NamedTuple):
    total: int
    usable_ace: bool  # one that counts as 11


class Deal(NamedTuple):
    hand: Hand
    dealer: int  # the card that shows
    natural: bool  # the player's first two cards make 21


def with_card(hand: Hand, card: int) -> Hand:
    lowest = hand.total - 10 * hand.usable_ace + card
    usable_ace = (hand.usable_ace or card == 1) and lowest <= 11
    return Hand(lowest + 10 * usable_ace, usable_ace)


@functools.cache
def dealer_endings(hand: Hand, cards: int) -> Array:
    """The chance of each of `ENDINGS`. The dealer draws below 17."""
    if hand.total < 17:
        return np.sum([dealer_endings(with_card(hand, card), cards + 1) for card in CARDS], axis=0) / len(CARDS)  # type: ignore[no-any-return]
    ending = BUST if hand.total > 21 else NATURAL if (hand.total, cards) == (21, 2) else hand.total
    return np.array([one == ending for one in ENDINGS], float)


@attrs.frozen
class Blackjack(Environment):
    """Blackjack from an endless deck, as in example 5.1 of Sutton and Barto. A win pays 1, and a loss -1."""

    @cached_property
    def endings(self) -> Array:
        """For each card that the dealer may show."""
        return np.array([dealer_endings(with_card(Hand(0, False), card), 1) for card in range(1, 11)])

    def describe(self) -> Problem:
        aces, totals, dealers = zip(*itertools.product(range(2), SUMS, range(1, 11)), strict=True)
        coordinates = Coordinate("dealer", dealers), Coordinate("sum", totals), Coordinate("usable_ace", aces)
        return Problem(
            observations=Discrete(len(aces), "deal", coordinates=coordinates),
            actions=Discrete(2, "play", labels=("stick", "hit")),
            discount=1,
            episodes=500_000,
        )

    def reset(self, rng: Rng) -> Deal:
        hand = with_card(with_card(Hand(0, False), rng.choice(CARDS)), rng.choice(CARDS))
        return Deal(hand, rng.choice(CARDS), hand.total == 21)

    def observe(self, state: Deal) -> int:
        return (state.hand.usable_ace * len(SUMS) + min(state.hand.total, 22) - LOWEST) * 10 + state.dealer - 1

    def step(self, state: Deal, action: int, rng: Rng) -> Outcome:
        if action == HIT:
            hand = with_card(state.hand, rng.choice(CARDS))
            bust = hand.total > 21
            return Outcome(Deal(hand, state.dealer, False), reward=-1.0 if bust else 0.0, terminated=bust)
        dealer = rng.choice(ENDINGS, p=self.endings[state.dealer - 1])
        if state.natural and dealer != NATURAL:
            return Outcome(state, reward=1.0, terminated=True)
        lead = state.hand.total - min(dealer, 21)
        return Outcome(state, reward=float(lead > 0) - float(lead < 0), terminated=True)

    def draw(self, moment: Moment) -> Scene:
        rest, dealer = divmod(int(moment.observations[-1]), 10)
        usable_ace, index = divmod(rest, len(SUMS))
        hand = "bust" if SUMS[index] > 21 else f"{SUMS[index]}{', with a usable ace' * usable_ace}"
        result = ("a draw", "a win", "a loss")[int(moment.rewards[-1])] if moment.terminated else ""
        lines = f"The dealer shows {dealer + 1 if dealer else 'an ace'}", f"Your hand: {hand}", result
        return Scene([Text((0, -row), line, 22) for row, line in enumerate(lines)], (-4, 4), (-3, 1), seconds=0.8)


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Blackjack

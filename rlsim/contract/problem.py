"""What an environment tells everyone else about itself."""

from collections.abc import Iterable

import attrs

from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.contract.spaces import Box, Discrete, Group, Space, dataset_name, require_plain


def _info_names(given: Iterable[str]) -> tuple[str, ...]:
    keys = [given] if isinstance(given, str) else list(given)
    names = tuple(map(dataset_name, keys))
    if len(set(names)) < len(set(keys)):
        raise InputError(f"The names {keys} of `info` do not stay distinct once a slash is a dot. Rename one.")
    return names


@attrs.frozen(kw_only=True)
class Problem:
    """An environment's spaces and rules. Only `actions` is required; a bandit observes nothing."""

    actions: Space
    observations: Space = Discrete(1)
    discount: float = attrs.field(default=0.99, converter=float)
    time_limit: int | None = attrs.field(default=None, converter=attrs.converters.optional(int))
    # The mean return over 100 consecutive episodes that counts as solving it.
    solved: float | None = attrs.field(default=None, converter=attrs.converters.optional(float))
    info: tuple[str, ...] = attrs.field(default=(), converter=_info_names)  # the names of `Outcome.info`
    reward_unit: str = attrs.field(default="", converter=str)
    binary_rewards: bool = False  # every reward is 0 or 1
    restricted: bool = False  # some actions are not always allowed; implied by defining `Environment.allowed`
    endless: bool = attrs.field()  # no episode ever ends
    steps: int = attrs.field(default=100_000, converter=int)  # the suggested budget …
    episodes: int | None = None  # … unless this is given
    # For a Gymnasium environment, its `id` and `options` as JSON, so that an export can say how to make it.
    registration: str | None = attrs.field(default=None, converter=attrs.converters.optional(str))
    from_table: bool = False  # its features and actions go by their names, not by their order

    @endless.default
    def _bandits_never_end(self) -> bool:
        return self.discount == 0 and self.time_limit is None

    def __attrs_post_init__(self) -> None:
        if not all(isinstance(space, Discrete | Box | Group) for space in (self.actions, self.observations)):
            raise InputError("A Problem's actions and observations are each a Discrete, a Box or a Group.")
        if not 0 <= self.discount <= 1 or (self.time_limit is not None and self.time_limit < 1):
            raise InputError("A Problem needs a discount from 0 to 1, and a time limit of at least 1 or None.")
        if self.restricted and not self.mask_size:
            raise InputError("Only Discrete or whole-numbered actions can be restricted with `allowed`.")
        for name in self.info:
            require_plain(name, "number of `info`")

    @property
    def bandit(self) -> bool:
        """Whether each step stands alone."""
        return self.endless and self.discount == 0

    @property
    def choices(self) -> int:
        """How many actions there are, or 0 if they are not Discrete."""
        return self.actions.count if isinstance(self.actions, Discrete) else 0

    @property
    def mask_size(self) -> int:
        """The length of `allowed`."""
        return MaskLayout.of(self.actions).size if self.restricted else self.choices

"""What logged steps say of other policies: `evaluate` estimates what one would earn, and `learn` trains one.

`replay` feeds a recording to `loop`, which asks the target and the behavior policy for their `probabilities`, and gives
each step its `weights`. `terms` adds those up, on a bandit with a `reward_model`, and the `estimators` follow.
"""

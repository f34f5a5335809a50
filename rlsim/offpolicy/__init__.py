"""Off-policy evaluation: what a target policy would earn, judged from the recorded steps of a behavior policy.

`evaluate` is the way in. `replay` feeds the recording to `loop`, which asks both policies for their `probabilities`
and adds each step to one of the `accumulators`. The `estimators` follow from those sums.
"""

"""Portable elementary functions for plugins. See `rlsim.contract.math`."""

from rlsim.contract.math import PI as PI
from rlsim.contract.math import TAU as TAU
from rlsim.contract.math import atan2 as atan2
from rlsim.contract.math import clip as clip
from rlsim.contract.math import cos as cos
from rlsim.contract.math import degrees as degrees
from rlsim.contract.math import exp as exp
from rlsim.contract.math import hypot as hypot
from rlsim.contract.math import log as log
from rlsim.contract.math import polynomial as polynomial
from rlsim.contract.math import power as power
from rlsim.contract.math import radians as radians
from rlsim.contract.math import sigmoid as sigmoid
from rlsim.contract.math import sin as sin
from rlsim.contract.math import sincos as sincos
from rlsim.contract.math import sqrt as sqrt
from rlsim.contract.math import tanh as tanh
from rlsim.contract.math import to_float32 as to_float32
from rlsim.contract.math import wrap as wrap

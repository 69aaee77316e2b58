"""A document's own alpha, as `Link` defines it. gpu/alpha.cuh does the same arithmetic.

Alphas are summed as whole numbers of 2^-32, which have no order, so a warp can share the work.
"""

import numpy as np

from gibbsflow_kernels.cpu.common import F32, I64, U64, as_float, fma, inline
from gibbsflow_kernels.layout import LABELS, REGRESSION, Array, Link

_UNIT, _UNITS = F32(2.0**-32), F32(2.0**32)
_LEAST_POWER, _MOST_POWER = F32(-17), F32(7)  # a regression's alpha stays between 8e-6 and 128
_FLOOR = F32(1e-4)  # a softmax leaves every topic this much


@inline
def _exp2(power: F32) -> F32:
    """By Taylor's series, to 3 parts in a million. The devices' own functions round differently."""
    whole = np.rint(power)
    x = (power - whole) * F32(0.69314718)
    series = fma(fma(fma(x, F32(1 / 120), F32(1 / 24)), x, F32(1 / 6)), x, F32(0.5))
    return fma(fma(series, x, F32(1)), x, F32(1)) * as_float(np.uint32((np.int32(whole) + 127) << 23))


@inline
def _project(link: Link, features: Array, alpha: Array) -> None:
    for k in range(len(alpha)):
        alpha[U64(k)] = 0
    for f in range(len(features)):
        x = features[U64(f)]
        if x != 0:
            for k in range(len(alpha)):
                alpha[U64(k)] = fma(x, link.weights[U64(f), U64(k)], alpha[U64(k)])


@inline
def _regress(link: Link, features: Array, alpha: Array) -> None:
    _project(link, features, alpha)
    for k in range(len(alpha)):
        alpha[U64(k)] = _exp2(min(max(alpha[U64(k)], _LEAST_POWER), _MOST_POWER))


@inline
def _softmax(link: Link, features: Array, alpha: Array) -> None:
    _project(link, features, alpha)
    top, total = alpha[0], 0
    for k in range(len(alpha)):
        top = max(top, alpha[U64(k)])
    for k in range(len(alpha)):
        alpha[U64(k)] = _exp2(max(alpha[U64(k)] - top, F32(-40)))
        total += I64(alpha[U64(k)] * _UNITS)
    scale = F32(len(alpha)) / (F32(total) * _UNIT)
    for k in range(len(alpha)):
        alpha[U64(k)] = fma(link.alpha[U64(k)] * scale, alpha[U64(k)], _FLOOR)


@inline
def _keep_to_labels(link: Link, topics: Array, alpha: Array) -> None:
    is_labelled = len(topics) > 0 and topics[0] >= 0
    for k in range(len(alpha)):
        alpha[U64(k)] = link.alpha[U64(k)] * (link.weights[0, U64(k)] if is_labelled else F32(1))
    for f in range(len(topics)):
        if topics[f] >= 0:
            alpha[I64(topics[f])] = link.alpha[I64(topics[f])]


@inline
def own_alpha(link: Link, features: Array, alpha: Array, running: Array) -> F32:
    """Fill in one document's alpha and its running sums, and return its sum."""
    if link.kind == LABELS:
        _keep_to_labels(link, features, alpha)
    elif link.kind == REGRESSION:
        _regress(link, features, alpha)
    else:
        _softmax(link, features, alpha)
    total = 0
    for k in range(len(alpha)):
        total += I64(alpha[U64(k)] * _UNITS)
        running[U64(k)] = total
    return F32(total) * _UNIT


@inline
def pick(running: Array, bits: int) -> int:
    """The topic that 32 random bits choose, in proportion to the alpha that has these running sums."""
    low, high = 0, len(running) - 1
    target = I64(np.float64(running[U64(high)]) * (bits * 2.0**-32))
    while low < high:
        middle = (low + high) >> 1
        if running[U64(middle)] > target:
            high = middle
        else:
            low = middle + 1
    return low

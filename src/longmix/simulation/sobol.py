"""Sobol's sequence, whose every run of 2^m points fills a cube far more evenly than random ones.

SciPy's generator would cost the import of ``scipy.stats``, which takes longer than most posteriors.
"""

from functools import cache

import numpy as np

from longmix.arrays import Array, Codes

_BITS = 30
_SPARE_STREAM = 1000
# Joe and Kuo's primitive polynomials and first direction numbers, as distributed with SciPy.
_TABLE = """
3:1 7:1,3 11:1,3,1 13:1,1,1 19:1,1,3,3 25:1,3,5,13 37:1,1,5,5,17 41:1,1,5,5,5 47:1,1,7,11,19
55:1,1,5,1,1 59:1,1,1,3,11 61:1,3,5,5,31 67:1,3,3,9,7,49 91:1,1,1,15,21,21 97:1,3,1,13,27,49
103:1,1,1,15,7,5 109:1,3,1,15,13,25 115:1,1,5,5,19,61 131:1,3,7,11,23,15,103 137:1,3,7,13,13,15,69
143:1,1,3,13,7,35,63 145:1,3,5,9,1,25,53 157:1,3,1,13,9,35,107 167:1,3,1,5,27,61,31
171:1,1,5,11,19,41,61 185:1,3,5,3,3,13,69 191:1,1,7,13,1,19,1 193:1,3,7,5,13,19,59
203:1,1,3,9,25,29,41 211:1,3,5,13,23,1,55 213:1,3,7,3,13,59,17 229:1,3,1,3,5,53,69
239:1,1,5,5,23,33,13 241:1,1,7,7,1,61,123 247:1,1,7,9,13,61,49 253:1,3,3,5,3,55,33
""".split()  # noqa: SIM905


def normal_points(start: int, stop: int, dimensions: int, stream: int = 0) -> Array:
    """Points ``start`` to ``stop`` as standard normal values. Each stream has its own scramble.

    Dimensions past the table are shuffled, each on its own: their margins stay even, and no two
    are correlated but by chance.
    """
    from scipy.special import ndtri

    generators, shift = _scrambled(dimensions, stream)
    bits, rng = max(stop - 1, 0).bit_length(), np.random.default_rng(stream)
    cells = np.empty((2**bits, dimensions), np.int32)
    cells[0] = shift
    for bit in range(bits):
        later = np.bitwise_xor(cells[: 2**bit], generators[:, bit], out=cells[2**bit :][: 2**bit])
        later[:, len(_TABLE) + 1 :] = rng.permuted(later[:, len(_TABLE) + 1 :], axis=0)
    return ndtri((cells[start:stop] + 0.5) / 2**_BITS)


def balanced_normals(nodes: int, count: int, dimensions: int) -> Array:
    """About ``count`` points shared among some nodes, (nodes, c, dimensions), in opposite pairs."""
    half = max(count // (2 * nodes), 1)
    z = normal_points(0, nodes * half, dimensions, stream=_SPARE_STREAM)
    # Nodes come from this same sequence, and their order must not tie the two together.
    z = np.random.default_rng(0).permutation(z.reshape(nodes, half, dimensions))
    return np.hstack([z, -z])


@cache
def directions(dimension: int) -> list[int]:
    """The direction numbers m_k."""
    if not 0 < dimension <= len(_TABLE):
        return [1] * _BITS
    head, first = _TABLE[dimension - 1].split(":")
    polynomial, m = int(head), [int(number) for number in first.split(",")]
    degree = len(m)
    while len(m) < _BITS:
        following = m[-degree]
        for lag in range(1, degree + 1):
            following ^= (polynomial >> (degree - lag) & 1) * m[-lag] << lag
        m.append(following)
    return m


@cache
def _scrambled(dimensions: int, stream: int) -> tuple[Codes, Codes]:
    """Each dimension's generator times a random triangular matrix of bits, and a random shift."""
    rng, places = np.random.default_rng(stream), np.arange(_BITS)[::-1]
    numbers = np.reshape([directions(j) for j in range(dimensions)], (-1, _BITS)).astype(np.int64)
    digits = (numbers << places)[:, None] >> places[:, None] & 1
    mixing = np.tril(rng.integers(2, size=digits.shape), -1) + np.eye(_BITS, dtype=int)
    generators = (1 << places) @ (mixing @ digits & 1)
    return generators.astype(np.int32), rng.integers(2**_BITS, size=dimensions)

"""Int8 codes of points' offsets from one centre, each with a margin for the likely error of its products."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.jit import kernel
from disco_dist.search.products.kernels import byte_products as product
from disco_dist.search.products.kernels.byte_products import PANEL, ROWS, aligned_words, encode
from disco_dist.search.products.kernels.products import ROUNDING_32, fetch_row

CENTRE_ROWS = 32
# Rounding errors point in no particular direction, so a product is off by about 1 / √d of the most that it could be.
LIKELY_ERRORS = 3


class Codes(NamedTuple):
    """Half the square of a pair's distance is likely within the sum of their margins of what their product gives."""

    words: Indices
    terms: Array  # a query's, as `screen` takes them, once `rescale` has run
    radius: Floats
    step: Floats
    margin: Floats  # as a share of the squared radius, until `rescale` has run


def centre_of(points: Array, rows: Indices) -> Floats:
    """The mean of the half of a sample that is nearer to the mean, and so of no outlier."""
    sample = points[rows[:: -(-len(rows) // CENTRE_ROWS)]].astype(np.float64)
    steps = sample - sample.mean(axis=0)
    nearer = np.argsort(np.einsum("ij,ij->i", steps, steps))[: len(sample) // 2 + 1]
    return np.asarray(sample[nearer].mean(axis=0, keepdims=True))


@kernel
def encode_rows(points: Array, rows: Indices, centre: Floats) -> Codes:
    count, dimensions = len(rows), points.shape[1]
    words = np.zeros((count + ROWS, -(-dimensions // 4)), np.int32)
    terms = np.zeros((count + ROWS, product.SUMS + -(-dimensions // product.RUN)), np.float32)
    radius, step, margin, offsets = np.empty(count), np.empty(count), np.empty(count), np.empty(dimensions)
    codes, sums, share = words.view(np.int8), terms.view(np.int32), min(1.0, LIKELY_ERRORS / np.sqrt(dimensions))
    for place, row in enumerate(rows):
        fetch_row(points, rows[min(place + 2, count - 1)])
        radius[place], step[place], error = encode(points, row, centre, 0, offsets, codes, sums, place)
        margin[place] = share * error / max(radius[place], error) + ROUNDING_32
    return Codes(words, terms, radius, step, margin)


@kernel
def rescale(codes: Codes, unit: float) -> None:
    """Put the terms and the margins in a unit in which float32 holds them."""
    for place, radius in enumerate(codes.radius):
        square = (radius / unit) ** 2
        codes.margin[place] *= square
        codes.terms[place, product.QUERY_SCALE] = codes.step[place] / unit
        codes.terms[place, product.COMMON] = square / 2 - codes.margin[place]


@kernel
def as_panels(codes: Codes, order: Array) -> tuple[Indices, Array]:
    """The panels and the terms of these codes as targets, which want no queries yet."""
    n_panels, width = -(-len(order) // PANEL), codes.words.shape[1]
    panels = aligned_words(n_panels * width * PANEL).reshape((n_panels, width, PANEL))
    terms, words = np.full((n_panels, 3, PANEL), -np.inf, np.float32), codes.words
    for place, own in enumerate(order):
        panel, lane, row = np.uint64(place // PANEL), np.uint64(place % PANEL), np.uint64(own)
        for word in range(width):
            panels[panel, word, lane] = words[row, word] ^ product.TARGET_BITS
        terms[panel, product.SCALE, lane] = codes.terms[row, product.QUERY_SCALE]
        terms[panel, product.HALF_SQUARE, lane] = codes.terms[row, product.COMMON]
    return panels, terms

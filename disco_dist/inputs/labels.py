"""Reading labels."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from disco_dist.errors import InputError
from disco_dist.inputs.points import open_array
from disco_dist.inputs.types import NOISE, Labels


def read_labels(
    labels: object, *, column: str | None = None, noise_label: object = -1, n_rows: int | None = None
) -> Labels:
    values = np.asarray(open_array(labels)[:]).ravel()
    if n_rows is not None and len(values) != n_rows:
        raise InputError(f"labels has {len(values):,} rows but points has {n_rows:,}; pass one label per point.")
    names, codes = np.unique(values, return_inverse=True)
    is_noise = names.astype(str) == str(noise_label)
    numbers = np.where(is_noise, NOISE, np.cumsum(~is_noise) - 1).astype(np.int32)
    return Labels(numbers[codes], names[~is_noise], noise_label)


def read_labellings(
    source: object, *, columns: Sequence[str] | None = None, noise_label: object = -1, n_rows: int | None = None
) -> Iterator[tuple[str, Labels]]:
    for name, labels in source.items() if isinstance(source, Mapping) else [("labels", source)]:
        yield str(name), read_labels(labels, noise_label=noise_label, n_rows=n_rows)

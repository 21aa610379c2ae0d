"""Missing values that a library marks beside the numbers, or as one of them."""

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from disco_dist.api import disco_score
from tests import oracle
from tests.inputs.small_data import LABELS, NAMES, POINTS, decoded, refused

IS_MISSING = np.arange(120).reshape(40, 3) % 17 == 1
GAPS = np.where(IS_MISSING, np.nan, POINTS)
MASKED, MASKED_LABELS = np.ma.array(POINTS, mask=IS_MISSING), np.ma.masked_less(LABELS, 0)
PACKED = np.where(IS_MISSING, -9999, 16 * (POINTS - 3)).astype(np.int16)
SCALES = {"scale_factor": 1 / 16, "add_offset": 3}


@pytest.mark.parametrize("for_workers", [False, True])
@pytest.mark.parametrize(
    "stored",
    [
        {
            "data": PACKED,
            "zarr_format": 2,
            "fill_value": -9999,
            "attributes": SCALES | {"_ARRAY_DIMENSIONS": ["p", "f"]},
        },
        {"data": PACKED, "attributes": SCALES | {"_FillValue": -9999}},
        {"data": PACKED, "attributes": SCALES | {"missing_value": [9999, -9999]}},
        {"data": MASKED.filled(-9999), "attributes": {"_FillValue": "AAAAAICHw8A="}},
        {"data": MASKED.filled(1e20).astype("f4"), "attributes": {"missing_value": 1e20}},
    ],
)
def test_zarr_is_unpacked(points, tmp_path, stored, for_workers):
    zarr.create_array(tmp_path / "a.zarr", **stored)
    assert_array_equal(points.read(tmp_path / "a.zarr", for_workers=for_workers), GAPS)


def test_a_fill_value_is_no_cluster():
    labels = zarr.create_array({}, data=MASKED_LABELS.filled(-99), attributes={"_FillValue": -99})
    with refused("10 missing labels"):
        decoded(labels)
    assert decoded(labels, noise_label="nan") == decoded(LABELS)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_what_xarray_writes(points, tmp_path, zarr_format):
    xarray, path = pytest.importorskip("xarray"), tmp_path / "a.zarr"
    made = xarray.Dataset({"X": (("p", "f"), GAPS), "labels": ("p", np.where(LABELS < 0, np.nan, LABELS))})
    encoding = {"X": SCALES | {"dtype": "i2", "_FillValue": -9999}, "labels": {"_FillValue": -99.0}}
    made.to_zarr(path, encoding=encoding, zarr_format=zarr_format, consolidated=False)
    for source in (path, xarray.open_zarr(path, mask_and_scale=False, consolidated=False), made):
        assert_array_equal(points.read(source), GAPS)
        assert decoded(source, noise_label="nan") == decoded(LABELS)


@pytest.mark.parametrize(
    "X",
    [
        list(MASKED),
        np.ma.array(POINTS.view([("v", "f8", 3)])[:, 0], mask=IS_MISSING.view([("v", "?", 3)])[:, 0]),
    ],
    ids=["rows", "vectors"],
)
def test_masks_of_numpy_are_kept(points, X):
    assert_array_equal(points.read(X), GAPS)


@pytest.mark.parametrize("kind", ["Table", "QTable"])
def test_masked_cells_of_astropy(points, kind):
    table = getattr(pytest.importorskip("astropy.table"), kind)(
        [*MASKED.T, MASKED_LABELS], names=[*NAMES, "kind"], units={"x": "mas"}
    )
    assert_array_equal(points.read(table, label_column="kind"), GAPS)
    assert_array_equal(points.read(table["x"]), GAPS[:, :1])
    assert decoded(table["kind"], noise_label="nan") == decoded(LABELS)
    kept = ~IS_MISSING.any(axis=1)
    score = disco_score(table, label_column="kind", noise_label="nan", nan_policy="omit")
    assert score == pytest.approx(oracle.samples(POINTS[kept], LABELS[kept]).mean())


def test_nulls_and_scales_of_fits_records(points, tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    columns = [
        fits.Column("a", "I", bzero=2**15, array=np.uint16([9, 50000])),
        fits.Column("b", "J", null=-9, array=[-9, 7]),
    ]
    fits.BinTableHDU.from_columns(columns).writeto(tmp_path / "a.fits")
    assert_array_equal(points.read(fits.getdata(tmp_path / "a.fits")), [[9, np.nan], [50000, 7]])

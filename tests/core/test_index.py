"""The index gives the same answers whether it scans or uses cells."""

import numpy as np
import pytest

from rerunwatch.core.index.pieces import MAX_SCANNED, Index
from rerunwatch.core.pictures.appearance import FEATURES
from rerunwatch.core.pictures.descriptors import unit
from rerunwatch.core.references.signatures import quantise_features

ROWS = 50


@pytest.mark.parametrize("owners", [1, 60, 2 * MAX_SCANNED // ROWS])
def test_a_noisy_copy_finds_its_row_until_it_is_removed(owners):
    rng = np.random.default_rng(owners)
    spread = np.exp(-np.arange(FEATURES) / 16)
    features = unit((rng.normal(size=(owners, ROWS, FEATURES)) * spread).astype(np.float32))
    index = Index()
    for owner, rows in enumerate(features):
        index.add(owner, quantise_features(rows))
        if owner % 97 == 0:
            index.settle()
    assert len(index) == owners * ROWS
    for owner in range(0, owners, 7):
        row = owner % ROWS
        query = unit(features[owner, row] + rng.normal(0, 0.02, (1, FEATURES)).astype(np.float32))
        (hit,) = index.query(query, 1, 0.9)
        assert (hit.owner, hit.row) == (owner, row)
        index.remove(owner)
        assert all(hit.owner != owner for hit in index.query(query, 5, 0.5))


def rows_of(rng, shape, spread):
    return quantise_features(unit((rng.normal(size=(*shape, FEATURES)) * spread).astype("f")))


def test_cells_find_most_rows_from_a_copy_as_unlike_as_a_partly_hidden_picture():
    rng, index, spread = np.random.default_rng(2), Index(), np.exp(-np.arange(FEATURES) / 16)
    features = rows_of(rng, (2 * MAX_SCANNED // ROWS, ROWS), spread)
    for owner, rows in enumerate(features):
        index.add(owner, rows)
    noise = unit(rows_of(rng, features.shape[:1], spread).astype("f"))
    copies = unit(unit(features[:, 0].astype("f")) + noise / 2)
    found = [[hit.owner for hit in index.query(copy[None], 1, 0.6)] for copy in copies]
    assert np.mean([owners == [owner] for owner, owners in enumerate(found)]) > 0.85


@pytest.mark.parametrize("at_once", [True, False])
def test_a_large_index_whose_rows_are_replaced_is_fitted_again(at_once):
    rng, index, owners = np.random.default_rng(1), Index(), MAX_SCANNED // ROWS + 20
    spread = np.exp(-np.arange(FEATURES) / 16)
    old, new = (rows_of(rng, (owners, ROWS), each) for each in (spread, spread[::-1]))
    for owner, rows in enumerate(old):
        index.add(owner, rows)
    index.settle()
    for owner, rows in enumerate(new):
        index.remove(owner)
        index.add(owner, rows)
        if not at_once and owner < owners - 1:  # the old rows are found while it is being fitted
            (hit,) = index.query(unit(old[-1, :1].astype("f")), 1, 0.5)
            assert hit.owner == owners - 1
    assert len(index) == owners * ROWS
    for owner in range(0, owners, 7):
        (hit,) = index.query(unit(new[owner, :1].astype("f")), 1, 0.9)
        assert (hit.owner, hit.row) == (owner, 0)

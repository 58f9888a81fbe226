from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler.api import scalars


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("0", 0), ("500ms", 0.5)]
)
def test_durations(text, seconds):
    assert scalars.parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("value", [600, "600", "1d", "-1s", "", "10 m", "1s\n", True, None])
def test_a_bad_duration_is_refused_with_the_accepted_form(value):
    with pytest.raises(ValueError, match="such as 90s"):
        scalars.parse_duration(value)


def test_the_longest_duration_fits_the_wire():
    assert scalars.parse_duration("999999999h999999999h").total_seconds() * 1e9 < 2**63


@given(st.integers(0, 10**8))
def test_a_duration_survives_being_written(seconds):
    duration = timedelta(seconds=seconds)
    assert scalars.parse_duration(scalars.format_duration(duration)) == duration


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("1950m", "1.95"),
        ("3.2Gi", "3435973836.8"),
        (4, "4"),
        (0.5, "0.5"),
        ("16G", "16e9"),
        ("1e3", "1000"),
        ("2E", "2e18"),
        ("524288k", "524288000"),
        (1e-7, "1e-7"),
    ],
)
def test_quantities(value, expected):
    assert scalars.amount(scalars.parse_quantity(value)) == Decimal(expected)


@pytest.mark.parametrize(
    ("value", "advice"),
    [("16GB", "16G or 16Gi"), ("512 kb", "512k or 512Ki"), (-1, "1950m"), (True, "1950m")],
)
def test_a_bad_quantity_gets_a_suggestion(value, advice):
    with pytest.raises(ValueError, match=advice):
        scalars.parse_quantity(value)


@pytest.mark.parametrize(
    ("value", "share"),
    [(0.3, 0.3), ("0.3", 0.3), ("70", 0.7), (70, 0.7), ("70%", 0.7), (1, 1), ("1%", 0.01), (0, 0)],
)
def test_thresholds(value, share):
    assert scalars.parse_threshold(value) == share


@pytest.mark.parametrize("value", [101, "101%", "0,5", -0.1, False])
def test_a_bad_threshold_is_refused(value):
    with pytest.raises(ValueError, match="or 70%"):
        scalars.parse_threshold(value)


@pytest.mark.parametrize("value", ["0,04", "€0.04", "", float("nan"), -1, [1]])
def test_a_bad_rate_is_refused(value):
    with pytest.raises(ValueError, match=r"such as 0\.04"):
        scalars.parse_rate(value)

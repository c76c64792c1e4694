import pytest

from phalanx.model import is_extended, parse_amounts
from phalanx.model.quantity import TOO_MUCH, parse_milli


@pytest.mark.parametrize(("power", "suffix"), list(enumerate("kMGTPE", 1)))
def test_every_suffix_is_exact(power, suffix):
    assert parse_milli(f"3{suffix}") == 3000 * 1000**power
    assert parse_milli(f"3{suffix.upper()}i") == 3000 * 1024**power


@pytest.mark.parametrize(
    ("quantity", "milli"),
    [
        *[("0", 0), ("250m", 250), ("2000u", 2), ("3000000n", 3), ("1n", 1), ("1001u", 2), ("0.0001", 1)],
        *[("+1", 1000), ("1.", 1000), (".5", 500), ("1.1", 1100), ("0.5Ki", 512_000), (2, 2000), (0.1, 100)],
        *[("1e3", 10**6), ("1E3", 10**6), ("1e+2", 10**5), ("12e-2", 120), ("1e-999999", 1), ("0e999", 0)],
        ("9007199254740993", 9007199254740993000),
    ],
)
def test_a_quantity_is_read_in_thousandths_and_rounded_up(quantity, milli):
    assert parse_milli(quantity) == milli


@pytest.mark.parametrize("huge", ["8Ei", "9223372036854775808", "1e30", "1e9999999999", "9" * 64])
def test_a_huge_amount_stays_above_what_any_node_offers(huge):
    assert parse_amounts({"cpu": huge, "memory": huge}) == {"cpu": TOO_MUCH, "memory": TOO_MUCH}


def test_cpu_is_kept_in_millicores_and_the_rest_in_whole_units():
    assert parse_amounts({"cpu": "1.5", "memory": "1500m"}) == {"cpu": 1500, "memory": 2}


@pytest.mark.parametrize(
    "text",
    ["", ".", "-1", "1K", "1ki", "1GB", "1 Gi", "1e", "1e3Gi", "1.2.3", "Gi", "NaN", "\u0663", "1" * 99],
)
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="is not a quantity of zero or more, such as"):
        parse_milli(text)


def test_only_names_outside_kubernetes_io_are_extended():
    names = ["cpu", "hugepages-2Mi", "kubernetes.io/x", "a.kubernetes.io/x", "nvidia.com/gpu"]
    assert list(filter(is_extended, names)) == ["nvidia.com/gpu"]

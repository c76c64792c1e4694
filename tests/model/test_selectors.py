import pytest

from phalanx.model import EVERYTHING, NOTHING, LabelSelector, Requirement, Selector, compile_selector

VALUES = [None, "", "a", "5", "07", "-3", "1.5", str(2**63)]


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ("a", "5"), ["a", "5"]),
        ("In", ("",), [""]),
        ("NotIn", ("a",), [each for each in VALUES if each != "a"]),
        ("Exists", (), VALUES[1:]),
        ("DoesNotExist", (), [None]),
        ("Gt", ("5",), ["07"]),
        ("Lt", ("7",), ["5", "-3"]),
        ("Gt", ("x",), []),
        ("Lt", ("8", "9"), []),
    ],
)
def test_each_operator_accepts_its_values(operator, values, accepted):
    assert list(filter(Requirement("k", operator, values).accepts, VALUES)) == accepted


def test_an_absent_selector_matches_nothing_and_an_empty_one_everything():
    assert (compile_selector(None), compile_selector(LabelSelector())) == (NOTHING, EVERYTHING)
    assert (NOTHING.matches({}), EVERYTHING.matches({})) == (False, True)


def test_all_requirements_must_hold():
    selector = Selector.of({"a": "1"}) & Selector.of({}, [Requirement("b", "Exists")])
    sets = [{"a": "1"}, {"b": ""}, {"a": "1", "b": ""}]
    assert [selector.matches(labels) for labels in sets] == [False, False, True]


def test_selectors_that_say_the_same_are_one_key():
    spelt_out = Selector.of({"b": "2"}, [Requirement("a", "In", ("1",)), Requirement("b", "In", ("2",))])
    assert len({spelt_out, Selector.of({"a": "1", "b": "2"})}) == 1

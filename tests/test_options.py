import pickle

import pytest

from quantsel.errors import ConfigError
from quantsel.options import Options


class Inner(Options):
    size: int = 1


class Outer(Options):
    name: str = "a"
    parts: tuple[Inner, ...] = ()


def test_values_go_by_position_or_by_name_but_not_both():
    assert Outer("b", [{"size": "2"}]) == Outer(name="b", parts=(Inner(size=2),))
    with pytest.raises(TypeError, match="name"):
        Outer("b", name="c")


def test_a_changed_copy_is_checked_and_leaves_the_first_alone():
    first = Inner()
    assert (first.replace(size=3).size, first.size) == (3, 1)
    with pytest.raises(ConfigError, match="did you mean 'size'"):
        first.replace(sise=3)


def test_a_nested_fault_has_its_whole_path_and_can_come_back_from_a_worker():
    with pytest.raises(ConfigError) as caught:
        Outer(parts=[{}, {"size": "big"}])
    returned = pickle.loads(pickle.dumps(caught.value))
    assert str(returned) == "parts.1.size: should be a valid integer, not 'big'"

"""Both back ends offer exactly the functions of the contract, with the same parameters."""

import inspect
import re
from typing import get_type_hints

import pytest

from nearplane._backend.contract import Backend

AREAS = {
    area: get_type_hints(member.fget)["return"]
    for area, member in vars(Backend).items()
    if isinstance(member, property) and area != "name"
}
FUNCTIONS = [
    (area, name) for area, protocol in AREAS.items() for name in dir(protocol) if name[0] != "_"
]


def parameter_names(function):
    if inspect.isbuiltin(function):  # pybind11 writes the signature into the docstring.
        return re.findall(r"(\w+): ", function.__doc__.splitlines()[0])
    return [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize(("area", "name"), FUNCTIONS)
def test_function_has_the_parameters_of_the_contract(backend, area, name):
    function = getattr(getattr(backend, area), name)
    assert parameter_names(function) == parameter_names(getattr(AREAS[area], name))


def test_extension_offers_nothing_beyond_the_contract(cpp):
    offered = [(a, name) for a in AREAS for name in dir(getattr(cpp, a)) if name[0] != "_"]
    assert offered == FUNCTIONS

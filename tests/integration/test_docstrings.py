"""Every public function and layer documents its parameters, its result and an example."""

import inspect
import json
import re

import pytest

import tf_vision_ops as tvo

FUNCTIONS = [x for name in tvo.__all__ if inspect.isfunction(x := getattr(tvo, name))]
LAYERS = [getattr(tvo.layers, name) for name in tvo.layers.__all__]
every_public_object = pytest.mark.parametrize(
    "public_object", FUNCTIONS + LAYERS, ids=lambda x: x.__name__
)


def parse_section(public_object, title):
    """The entries of a Google-style docstring section, as descriptions by name."""
    docstring = inspect.cleandoc(public_object.__doc__)
    section = re.search(rf"^{title}:\n((?:    .*\n?)+)", docstring, re.MULTILINE)
    entries = re.findall(r"^    \**(\w+): (.+(?:\n {8}.+)*)", section[1] if section else "", re.M)
    return {name: " ".join(description.split()) for name, description in entries}


def get_parameters(public_object):
    if inspect.isclass(public_object):
        return list(inspect.signature(public_object.__init__).parameters.values())[1:]
    return list(inspect.signature(public_object).parameters.values())


@every_public_object
def test_every_parameter_is_documented_with_its_default(public_object):
    descriptions, parameters = parse_section(public_object, "Args"), get_parameters(public_object)
    assert list(descriptions) == [parameter.name for parameter in parameters]
    for parameter in parameters:
        default, description = parameter.default, descriptions[parameter.name]
        if default is parameter.empty:
            assert "Default:" not in description
        else:
            literal = json.dumps(default) if isinstance(default, str) else repr(default)
            assert description.endswith(f"Default: {literal}.")


@every_public_object
def test_the_result_and_an_example_are_documented(public_object):
    has_result = inspect.isclass(public_object) or public_object.__annotations__["return"]
    assert ("Returns:" in public_object.__doc__) == bool(has_result)
    assert re.search(rf"(>>>|\.\.\.) .*\b{public_object.__name__}\(", public_object.__doc__)


@pytest.mark.parametrize("layer_class", LAYERS)
def test_every_layer_input_is_documented(layer_class):
    option_names = [parameter.name for parameter in get_parameters(layer_class)]
    expected = [x.name for x in layer_class._get_input_parameters(option_names)]
    assert list(parse_section(layer_class, "Inputs")) == expected

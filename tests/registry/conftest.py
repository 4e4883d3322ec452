import pytest

from tests.registry.making import Model


@pytest.fixture
def model(api):
    return Model(api)


@pytest.fixture
def each_model(each_api):
    return Model(each_api)

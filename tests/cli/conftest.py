import pytest

from support.build import compile_program


@pytest.fixture(scope="session")
def chores():
    return compile_program("chores.c")


@pytest.fixture(scope="session")
def conduct():
    return compile_program("conduct.c")

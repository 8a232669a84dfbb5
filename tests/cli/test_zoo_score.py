"""The scorer must be able to fail, or the tests of stack accuracy mean nothing."""
import pytest

from support.zoo import score

TRUE_LEAF = "zoo-hot;_start;__libc_start_main;main;z_leaf;z_parent;z_spin"


@pytest.mark.parametrize("stack, kind", [
    (TRUE_LEAF + ";schedule_[k]", "exact"),
    ("zoo-hot;[truncated];z_parent;z_spin", "cut"),
    ("zoo-hot;z_parent;z_spin", "wrong"),
    ("zoo-hot;_start;main;z_leaf;z_spin", "wrong"),
    ("zoo-hot;_start;main;z_leaf;z_parent;z_parent;z_spin", "wrong"),
    ("zoo-hot;[truncated];z_leaf;z_spin", "wrong"),
])
def test_grades(stack, kind):
    assert getattr(score("leaf", f"{stack} 100\n"), kind) == 100


def test_shares_weigh_by_count_and_ignore_other_threads():
    result = score("leaf", f"{TRUE_LEAF} 75\nzoo-hot;main;z_spin 25\nzoo;main 900\n")
    assert result == (100, 75, 0, 25, "main;z_spin")


@pytest.mark.parametrize("text", ["", f"{TRUE_LEAF} 49\n", "zoo-hot;_start;main 1000\n"])
def test_a_profile_that_misses_the_scene_gets_no_credit(text):
    assert score("leaf", text)[1:4] == (0, 0, 0)

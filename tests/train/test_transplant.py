import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from engine.datasets import LeafBox
from train.augmentation.transplant import transplant

BOXES = st.builds(LeafBox, st.floats(0, 1), st.floats(0, 1), st.floats(0.001, 1), st.floats(0.001, 1))


def test_the_hosts_leaf_is_covered_and_its_surroundings_are_kept():
    donor, host = np.full((300, 400, 3), 200, np.uint8), np.full((500, 500, 3), 50, np.uint8)
    result = transplant(
        donor, [LeafBox(0.3, 0.5, 0.4, 0.2)], host, [LeafBox(0.5, 0.5, 0.2, 0.4)], np.random.default_rng(0)
    )
    assert (result[155:345, 205:295] == 200).all()
    assert (result[:100] == 50).all()
    assert (host == 50).all()


@given(leaf=BOXES, covered=BOXES, side=st.integers(1, 200))
def test_any_boxes_fit(leaf, covered, side):
    host = np.zeros((side, 90, 3), np.uint8)
    assert (
        transplant(np.ones((70, side, 3), np.uint8), [leaf], host, [covered], np.random.default_rng(0)).shape
        == host.shape
    )

"""A sick photo without its damage.

Photographers pick young leaves to show health, and find disease on old, dark and glossy ones. A network would learn
the age. The same leaves with and without their spots leave it nothing to learn but the spots.
"""

import cv2
import numpy as np

from engine.images.resize import resize
from train.augmentation.textures import blend

WORK_PX = 448
LEAF_PX, SPECK_PX = 41, 7  # windows: wider than a cluster of spots, and narrower than a highlight
MIN_REDDENING, MIN_SPECK = 0.06, 0.09  # as logs of ratios
SPOT_SHARES = (0.004, 0.25)  # of a leaf. With less the damage is of another kind, and with more no leaf is left
MAX_DEAD_SHARE = 0.004  # of an inpainted leaf
MIN_CONTRAST = 0.47  # of the plainest spots. Fainter damage, as from mites, has no edge and cannot be painted over


def inpainted(pixels: np.ndarray, leaves: np.ndarray) -> np.ndarray | None:
    """With whatever is redder than the leaf around it painted over. None if `leaves` would still look sick.

    Nothing is changed away from those leaves, or twigs would become a sign of disease.
    """
    view = resize(pixels, WORK_PX, WORK_PX)
    inside = (cv2.resize(leaves, view.shape[:2]) > 0.5).astype(np.uint8)
    near, core = cv2.dilate(inside, np.ones((15, 15))) > 0, cv2.erode(inside, np.ones((15, 15))) > 0
    (blueness, green, redness), (usual_blue, usual_green, usual_red) = (
        tints(smooth) for smooth in (cv2.GaussianBlur(view, (3, 3), 0), cv2.medianBlur(view, LEAF_PX))
    )
    # The sky's reflection is less green as well, but gains as much blue as red, and is never redder than grey.
    is_sheen = (blueness - usual_blue > 0.9 * (redness - usual_red)) & (green > usual_green) & (redness < -0.025)
    spots = (redness - usual_red > MIN_REDDENING) & ~is_sheen & (usual_red < -0.03)
    if not core.any() or not SPOT_SHARES[0] < spots[core].mean() < SPOT_SHARES[1]:
        return None
    specks = _specks(green + redness) | _specks(-green)
    painted = cv2.dilate((spots & near | specks & (inside > 0)).astype(np.uint8), np.ones((5, 5)))
    after = cv2.inpaint(view, painted, 3, cv2.INPAINT_TELEA)
    change = np.abs(np.log((after[core] + 10.0) / (view[core] + 10.0)))[:, 1:].max(1)
    if np.quantile(change, 0.997) < MIN_CONTRAST or (tints(after)[2] > -0.01)[core].mean() > MAX_DEAD_SHARE:
        return None
    # The rest keeps its own pixels, which resizing would soften, and softness would become a sign of health.
    size = pixels.shape[1::-1]
    return blend(pixels, resize(after, *size), cv2.resize(painted.astype(np.float32), size))


def _specks(levels: np.ndarray) -> np.ndarray:
    """What stands out along every line through it, as a vein or a ridge of light does not."""
    flat = np.ones((1, SPECK_PX), np.uint8)
    lines = flat, flat.T, np.eye(SPECK_PX, dtype=np.uint8), np.eye(SPECK_PX, dtype=np.uint8)[::-1]
    return np.min([cv2.morphologyEx(levels, cv2.MORPH_TOPHAT, line) for line in lines], 0) > MIN_SPECK


def tints(view: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logs of blue over green, of green, and of red over green. Shade changes only the second."""
    blue, green, red = cv2.split(np.log(view + np.float32(10)))
    return blue - green, green, red - green

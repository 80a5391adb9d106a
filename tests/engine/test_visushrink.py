import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st

from engine import denoise
from engine.preprocessing.visushrink import denoise_into_planes


def reference(image, levels=4):
    height, width, _ = image.shape
    planes = []
    for plane in image.transpose(2, 0, 1).astype(float):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about more levels than a small image has
            means, *details = pywt.wavedec2(plane, "haar", level=levels)
        limit = np.median(np.abs(details[-1][2])) / 0.6745 * np.sqrt(2 * np.log(plane.size))
        shrunk = [tuple(band - np.clip(band, -limit, limit) for band in bands) for bands in details]
        planes.append(pywt.waverec2([means, *shrunk], "haar")[:height, :width])
    return np.stack(planes, -1)


@given(
    height=st.integers(1, 90),
    width=st.integers(1, 90),
    levels=st.integers(1, 9),
    noise=st.sampled_from([0, 0.4, 3, 30, 1000]),
    seed=st.integers(0, 2**32 - 1),
)
def test_matches_pywavelets(height, width, levels, noise, seed):
    rng = np.random.default_rng(seed)
    ramp = np.linspace(0, rng.uniform(0, 255, 3), width)
    image = np.clip(ramp + rng.normal(0, noise, (height, width, 3)), 0, 255).astype(np.uint8)
    denoised = denoise(image, levels)
    assert denoised.dtype == np.float32
    np.testing.assert_allclose(denoised, reference(image, levels), rtol=0, atol=1e-3)


@pytest.mark.parametrize("shape", [(224, 224), (1081, 1921), (1, 70_001), (70_001, 1), (3, 4097)])
@pytest.mark.parametrize("levels", [4, 20])
def test_matches_pywavelets_on_large_and_thin_images(shape, levels):
    image = np.random.default_rng(0).integers(90, 130, (*shape, 3), dtype=np.uint8)
    np.testing.assert_allclose(denoise(image, levels), reference(image, levels), rtol=0, atol=1e-3)


def test_the_largest_possible_diagonal():
    board = (np.indices((32, 32)).sum(0) % 2 * 255).astype(np.uint8)[..., None].repeat(3, 2)
    np.testing.assert_allclose(denoise(board), reference(board), rtol=0, atol=1e-3)


def test_an_image_without_noise_is_unchanged(canopy):
    blocky = canopy[:50, :50].repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(denoise(blocky), blocky)


def test_strided_input_is_read_and_left_writable(canopy):
    image = canopy.copy()
    np.testing.assert_array_equal(denoise(image[::2, ::-3, ::-1]), denoise(image[::2, ::-3, ::-1].copy()))
    denoise(image)
    assert image.flags.writeable


def test_the_networks_planes_hold_the_same_values(canopy):
    planes = np.empty((3, 480, 640), np.float32)
    denoise_into_planes(canopy, 4, planes)
    np.testing.assert_array_equal(planes.transpose(1, 2, 0), denoise(canopy))
    with pytest.raises(ValueError, match="cannot write"):
        denoise_into_planes(canopy[:100], 4, planes)


def test_threads_do_not_share_scratch_or_results():
    images = [np.random.default_rng(n).integers(0, 9 + n, (99 + n, 200, 3), dtype=np.uint8) for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(denoise, images))
    for image, result in zip(images, together, strict=True):
        np.testing.assert_array_equal(result, denoise(image))


@pytest.mark.parametrize(
    "image", [np.zeros((8, 8), "u1"), np.zeros((8, 8, 4), "u1"), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), "u1"), None]
)
def test_other_arrays_are_refused(image):
    with pytest.raises((ValueError, TypeError), match="uint8 HxWx3"):
        denoise(image)


@pytest.mark.parametrize("levels", [0, -1, 1.5])
def test_bad_levels_are_refused(canopy, levels):
    with pytest.raises(ValueError, match="levels"):
        denoise(canopy, levels)

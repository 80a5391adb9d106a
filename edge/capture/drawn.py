"""Saving pictures and videos with their spots drawn on."""

from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from edge.capture.containers import is_cut_short
from edge.capture.photos import DRAWN_ENDING, path_text
from edge.evidence import jpeg_of
from engine.errors import TeascoutError
from engine.images.resize import resize
from engine.results import Diagnosis
from engine.runtime.atomic import replacing

QUALITY = 90
MAX_STEM_BYTES = 200
MAX_VIDEO_PX = 4096
VIDEO_FPS = 1.0, 240.0  # the least and the most


class DrawnPhotos:
    """A JPEG for each photo, named so that it can lie beside the original."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser()
        self._stems: Counter[str] = Counter()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TeascoutError(f"cannot save in {folder} ({error.strerror}); give another --save") from None

    def save(self, source: str, pixels: np.ndarray, diagnosis: Diagnosis) -> None:
        name = stem = Path(source).stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore")
        while self._stems[name.casefold()]:  # a memory card does not tell capitals apart
            self._stems[stem.casefold()] += 1
            name = f"{stem}-{self._stems[stem.casefold()]}"
        self._stems[name.casefold()] += 1
        try:
            with replacing(self._folder / f"{name}{DRAWN_ENDING}") as file:
                file.write(jpeg_of(diagnosis.draw(pixels), quality=QUALITY))
        except OSError as error:
            raise TeascoutError(f"cannot save in {self._folder} ({error.strerror}); give another --save") from None


class DrawnVideo:
    """An MP4 of the first frame's size, with one frame for each diagnosis. It is encoded on a thread of its own."""

    def __init__(self, path: Path, fps: float, source: Path | None) -> None:
        self._path, self._fps = path.expanduser().absolute(), float(np.clip(fps, *VIDEO_FPS))
        if self._path.suffix.lower() != ".mp4" or path_text(self._path) != str(self._path):
            raise TeascoutError(f"cannot save to {path_text(path)}; give --save a name in UTF-8 that ends in .mp4")
        try:
            if source and self._path.exists() and self._path.samefile(source):
                raise TeascoutError(f"{path} is the video that is being read; give another --save")
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.open("ab").close()
        except OSError as error:
            raise TeascoutError(f"cannot save to {path} ({error.strerror}); give another --save") from None
        self._encoder = ThreadPoolExecutor(1, "save")
        self._encoding: Future[None] | None = None
        self._writer: cv2.VideoWriter | None = None
        self._size = 0, 0

    def save(self, pixels: np.ndarray, diagnosis: Diagnosis) -> None:
        if self._encoding:
            self._encoding.result()
        self._encoding = self._encoder.submit(self._encode, pixels, diagnosis)

    def close(self) -> None:
        self._encoder.shutdown()
        if self._writer:
            self._writer.release()
            if not self._path.stat().st_size or is_cut_short(self._path):  # OpenCV does not say when a write fails
                raise TeascoutError(f"{self._path} could not be written whole; make room on its disk")
        elif not self._path.stat().st_size:
            self._path.unlink()

    def _encode(self, pixels: np.ndarray, diagnosis: Diagnosis) -> None:
        height, width = pixels.shape[:2]
        if not self._writer:
            scale = min(MAX_VIDEO_PX / max(width, height), 1)
            self._size = max(round(width * scale / 2), 1) * 2, max(round(height * scale / 2), 1) * 2
            codec = cv2.VideoWriter.fourcc(*"mp4v")  # OpenCV's wheels have no H.264 encoder
            self._writer = cv2.VideoWriter(str(self._path), codec, self._fps, self._size)
            if not self._writer.isOpened():
                raise TeascoutError(f"this OpenCV cannot write {self._path}; leave out --save")
        scale = min(self._size[0] / width, self._size[1] / height)
        if scale != 1:
            pixels = resize(pixels, max(round(width * scale), 1), max(round(height * scale), 1))
        down, across = self._size[1] - pixels.shape[0], self._size[0] - pixels.shape[1]
        self._writer.write(cv2.copyMakeBorder(diagnosis.draw(pixels), 0, down, 0, across, cv2.BORDER_CONSTANT))

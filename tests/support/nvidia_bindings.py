"""NVIDIA's real Python bindings, made importable on a machine that has no TensorRT."""

import re
import subprocess
import sys
from pathlib import Path

VERSIONS = ("10.3.0", "10.16.1.11", "11.4.0.106")


def install_bindings(version):
    """Into this Python's environment, once. Gives the folder for PYTHONPATH and LD_LIBRARY_PATH.

    The bindings link to libraries of about a gigabyte. Placeholders whose functions return null let them load, with
    their true classes, enums and signatures.
    """
    folder = Path(sys.prefix, "tensorrt-bindings", version)
    if not (folder / "ready").exists():
        package = f"tensorrt-cu12-bindings=={version}"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", "--target", folder]
        subprocess.run([*pip, package], check=True)
        wanted = subprocess.check_output(["nm", "-D", "--undefined-only", folder / "tensorrt_bindings/tensorrt.so"])
        names = re.findall(r"(?m) U (create\w+|get[A-Z]\w+|initLib\w+)$", wanted.decode())
        source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in names)
        for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
            target = folder / f"lib{library}.so.{version.split('.')[0]}"
            subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", target], input=source.encode(), check=True)
        (folder / "ready").touch()
    return folder

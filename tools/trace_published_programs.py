"""Traces other projects' own examples, unchanged, on made-up data. None of them should give a report.

It needs a GPU, the libraries that docs/trace.md lists, and a folder with clones of pytorch/examples,
karpathy/nanoGPT, huggingface/pytorch-image-models, cupy/cupy and jax-ml/jax under their own names.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

PATIENCE_SECONDS = 200
_LANGUAGE_MODEL = "main.py --accel --data {data}/text --epochs 1 --save {out}/model.pt --model"
# Not `map_reduce`, whose ten streams race for the state of one random generator.
_CUPY_STREAMS = "cublas cufft cupy_event cupy_kernel cupy_memcpy curand cusolver thrust"
_NUMBA_TESTS = "cuda_array_interface stream_api gufunc random laplace matmul blackscholes"

# A name, the folder to run in, and the words after `python`. The slowest come first.
PROGRAMS = [
    (
        "nanoGPT",
        "nanoGPT",
        "train.py --dataset={data}/tokens --out_dir={out} --n_layer=2 --n_head=4 --n_embd=256 "
        "--block_size=128 --max_iters=20 --eval_iters=2 --gradient_accumulation_steps=2 --dtype=float16",
    ),
    (
        "timm",
        "pytorch-image-models",
        "train.py --data-dir {data}/images --val-split val --model resnet18 --num-classes 2 --img-size 64 "
        "-b 16 --epochs 2 --amp --channels-last --pin-mem --model-ema --reprob 0.5 -j 2 --output {out}",
    ),
    (
        "numba",
        ".",
        "-m unittest " + " ".join(f"numba.cuda.tests.cudapy.test_{each}" for each in _NUMBA_TESTS.split()),
    ),
    ("jax-advi", "jax/examples", "advi.py"),
    ("imagenet", "examples/imagenet", "main.py {data}/images -b 16 --epochs 1 -j 2"),
    (
        "dcgan",
        "examples/dcgan",
        "main.py --accel --dataset folder --dataroot {data}/images/train --niter 2 --outf {out}",
    ),
    ("lstm", "examples/word_language_model", f"{_LANGUAGE_MODEL} LSTM"),
    ("transformer", "examples/word_language_model", f"{_LANGUAGE_MODEL} Transformer"),
    ("cupy-kmeans", "cupy/examples/kmeans", "kmeans.py --num 50000 --use-custom-kernel"),
    *((f"cupy-{each}", "cupy/examples/stream", f"{each}.py") for each in _CUPY_STREAMS.split()),
]


def make_data(folder: Path) -> None:
    random = np.random.default_rng(0)
    for part in ("train", "val"):
        for index in range(128):
            path = folder / "images" / part / f"class{index % 2}" / f"{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(256, size=(64, 64, 3), dtype="u1")).save(path)
        (folder / "tokens").mkdir(exist_ok=True)
        random.integers(1000, size=100_000, dtype="u2").tofile(folder / "tokens" / f"{part}.bin")
    (folder / "text").mkdir()
    for part in ("train", "valid", "test"):
        np.savetxt(folder / "text" / f"{part}.txt", random.integers(500, size=(700, 20)), "%d")
    # numba-cuda 0.30 cannot compile without this alias, which NumPy 2.5 has dropped.
    (folder / "sitecustomize.py").write_text(
        "import numpy\nvars(numpy).setdefault('row_stack', numpy.vstack)\n"
    )


def is_quiet(clones: Path, data: Path, program: tuple[str, str, str]) -> bool:
    """Whether the program ran to its end on the GPU, with no race. If not, its output is printed."""
    name, folder, line = program
    out = Path(tempfile.mkdtemp(dir=data))
    report, began = out / "trace.json", time.monotonic()
    words = [word.format(data=data, out=out) for word in shlex.split(line)]
    command = [sys.executable, "-m", "conformance", "trace", "--json", str(report), *words]
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(data), os.environ.get("PYTHONPATH")])),
        "MPLBACKEND": "agg",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    done = subprocess.run(
        ["timeout", "-k", "10", str(PATIENCE_SECONDS), *command],
        cwd=clones / folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    counts = (json.loads(report.read_text())["counts"] if report.exists() else None) or {}
    launches = [counts.get(f"launches_{how}followed", 0) for how in ("", "partly_", "not_")]
    is_good = done.returncode == 0 and any(launches)
    print(
        f"{name}: exit code {done.returncode} after {time.monotonic() - began:.0f} s;",
        "launches followed, partly and not: {}, {}, {}".format(*launches),
        "" if is_good else f"\n{done.stdout}",
        flush=True,
    )
    return is_good


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--only", nargs="+", choices=[name for name, _, _ in PROGRAMS], metavar="NAME")
    parser.add_argument("--jobs", type=int, default=3)
    options = parser.parse_args()
    chosen = [each for each in PROGRAMS if not options.only or each[0] in options.only]
    with tempfile.TemporaryDirectory() as data, ThreadPoolExecutor(options.jobs) as threads:
        make_data(Path(data))
        quiet = sum(threads.map(partial(is_quiet, options.clones, Path(data)), chosen))
    print(f"{quiet} of {len(chosen)} programs ran to their end with no report")
    return int(quiet < len(chosen))


if __name__ == "__main__":
    sys.exit(main())

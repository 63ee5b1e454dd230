"""Write the samples that test_promises.py opens, with the code of a release.

    git worktree add ../release d3a6cf2
    PYTHONPATH=../release python tests/release/make_samples.py tests/release/d3a6cf2

A release's samples are made once, and never again: they stand for the files that users have.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import interface
import onnx
from onnx import TensorProto, helper

import shark

# A cell in every column that the release had. Only the first two rows are run.
LIST = """\
model_name,framework,source,inputs,rtol,atol,min_snr,out_type,dialect,flags,tags,notes,timeout,\
param_count,xfail_os,xfail_reason,xfail_cpu,xfail_cuda,xfail_vulkan,xfail_rocm,xfail_metal,\
flags_cpu,flags_cuda,flags_vulkan,flags_rocm,flags_metal,\
run_flags_cpu,run_flags_cuda,run_flags_vulkan,run_flags_rocm,run_flags_metal
right,onnx,gram.onnx,batch=2/3,1e-4,1e-5,60,default,auto,img2col,run,a note,600,0
known,onnx,gram.onnx,batch=2/3,,,,,,--iree-global-opt-demote-contraction-inputs-type=bf16 \
--iree-global-opt-demote-contraction-inputs-operations=all,run,,,,,rounds to bf16,compare
full,torch,,,,,,tf_hf,mhlo,None,idle,,,,macos,,True,dynamic:run,software:compare,timeout,False,\
data-tiling,img2col,nhcw-nhwc,None,None,--a=1,--b=1,--c=1,--d=1,--e=1
"""
SAVE_FLAGS = """
import pathlib, shark.files, shark.toolchain.flagsets as flagsets
best = flagsets.parse("cpu", "data-tiling --device_allocator=caching")
pathlib.Path("flags.json").write_bytes(shark.files.encode(best))  # as `shark tune --save` does
"""


def write_model():
    """x.T @ x, which needs no weights."""
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 4])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [4, 4])
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"], perm=[1, 0]),
        helper.make_node("MatMul", ["t", "x"], ["y"]),
    ]
    graph = helper.make_graph(nodes, "gram", [x], [y])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), "gram.onnx")


def run_release():
    def command(line):
        subprocess.run([sys.executable, "-m", "shark", *line.split()], check=True)

    Path("all_models.csv").write_text(LIST)
    write_model()
    chosen = "-m run --ci_sha=d3a6cf2"
    timed = "--benchmark --num_iterations=6 --dispatch_benchmarks=All"
    places = "--results_dir=results --upload_url=uploads --local_tank_cache=cache"
    command(f"test {chosen} --device=cpu {timed} {places}")
    command(f"publish tank {chosen} --results_dir=results --local_tank_cache=cache")
    command("fetch right --tank_url=tank --local_tank_cache=cache")
    # A cpu module is for one kind of CPU. One for cuda is the same on any machine.
    shutil.rmtree("cache/modules")
    command("test -k right_onnx_static --device=cuda --compile_only --local_tank_cache=cache")
    subprocess.run([sys.executable, "-c", SAVE_FLAGS], check=True)
    Path("interface.json").write_text(json.dumps(interface.describe(), indent=1) + "\n")
    for unwanted in ("shark_results", "temp_dispatch_benchmarks", ".pytest_cache", "cache/digests"):
        shutil.rmtree(unwanted, ignore_errors=True)


def remove_local_names(folder):
    """Commands and options name the machine that made the samples."""
    release = Path(shark.__file__).parent.parent
    names = {folder: "/samples", sys.prefix: "/venv", release: "/suite", platform.node(): "host"}
    for pattern in ("results/*", "uploads/*/*", "cache/modules/*/*/module.json"):
        for path in folder.glob(pattern):
            text = path.read_bytes()
            for name, neutral in names.items():
                whole_word = rf"(?<!\w){re.escape(str(name))}\b"
                text = re.sub(whole_word.encode(), neutral.encode(), text)
            path.write_bytes(text)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    os.environ["PYTHONPATH"] = str(Path(shark.__file__).parent.parent)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        run_release()
        remove_local_names(Path(scratch))
        shutil.copytree(scratch, target)

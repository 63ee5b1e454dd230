"""Planting a fault in an entry's MLIR, which leaves its framework and goldens as they are."""

import dataclasses
import re
import shutil

from shark.schema.entry import File
from shark.system.files import encode, sha256_of

_SCALE = {  # the factor, and the product
    "torch": ("torch.constant.float {0}", "torch.aten.mul.Scalar {2} : {1}, !torch.float -> {1}"),
    "stablehlo": ("stablehlo.constant dense<{0}> : {1}", "stablehlo.multiply {2} : {1}"),
    "tosa": ("arith.constant dense<{0}> : {1}", "arith.mulf {2} : {1}"),
}
_RESULT = re.compile(r"(%\d+) = (?!torch_c|tosa\.const).*[ >](\S+f32>) +(loc\(#loc\d+\))")


def sites(mlir):
    """The lines that compute one f32 tensor, each with its location's text."""
    aliases = dict(re.findall(r"^(#loc\d*) = (.*)", mlir, re.MULTILINE))

    def resolve(text):
        return re.sub(r"#loc\d*", lambda alias: resolve(aliases[alias[0]]), text)

    found = ((n, _RESULT.fullmatch(line.strip())) for n, line in enumerate(mlir.splitlines()))
    return {number: resolve(match[3]) for number, match in found if match}


def plant(entry, line, tank, factor=1.02):
    """Copy an entry into a tank, with the result of one line of its static program scaled."""
    folder = tank / entry.path.parent.name
    shutil.copytree(entry.path, folder, dirs_exist_ok=True)
    lines = (folder / "static.mlir").read_text().splitlines()
    name, kind, location = _RESULT.fullmatch(lines[line].strip()).groups()
    dialect = entry.manifest.programs["static"].dialect.replace("onnx", "torch")
    by, product = (each.format(factor, kind, "%sound, %by") for each in _SCALE[dialect])
    added = [f"%by = {by} {location}", f"{name} = {product} {location}"]
    lines[line : line + 1] = [lines[line].replace(name, "%sound", 1), *added]
    (path := folder / "static.mlir").write_text("\n".join(lines))
    files = {**entry.manifest.files, path.name: File(sha256_of(path), path.stat().st_size)}
    (folder / "manifest.json").write_bytes(encode(dataclasses.replace(entry.manifest, files=files)))

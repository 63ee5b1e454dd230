"""The editor's child: reads an order a line, writes the edited program, and replies."""

import sys
from collections.abc import Callable
from pathlib import Path

import msgspec
from iree.compiler import ir

from shark.diagnose.reduce.editor import Edited, EditOrder
from shark.diagnose.reduce.edits import Inapplicable, bodies, entry, reading, shapes, steps
from shark.diagnose.reduce.edits.walking import run_passes
from shark.text import excerpt
from shark.toolchain.slicing import find_function

_EDITS: dict[str, Callable[..., None]] = {
    "isolate": entry.isolate,
    "anonymise": entry.drop_annotations,
    "cut": steps.cut,
    "splat": steps.splat,
    "skip": steps.skip,
    "share sizes": shapes.share_sizes,
    "canonicalise": lambda function: run_passes(function, "canonicalize,cse"),
    "bypass": bodies.bypass,
    "shrink": shapes.shrink,
}


def _apply(order: EditOrder) -> Edited:
    with ir.Context() as context, ir.Location.unknown():
        context.enable_multithreading(False)
        module = ir.Module.parseFile(order.source)
        _EDITS[order.edit](find_function(module, order.function), *order.arguments)
        function = find_function(module, order.function)
        kept = steps.drop_unused_arguments(function)
        run_passes(function, "symbol-dce")
        text = _text(module, locations=order.edit != "anonymise")
        Path(order.target).write_text(text, encoding="utf-8")
        return Edited(reading.outline_of(find_function(module, order.function), text), kept)


def _text(module: ir.Module, locations: bool) -> str:
    """In as few lines as it reads well in: with no aliases, and no module around it if possible."""
    attributes = module.operation.attributes
    parts = [module.operation] if len(attributes) else list(module.body.operations)
    options = {"enable_debug_info": locations, "assume_verified": True}
    text = "\n".join(op.get_asm(use_local_scope=True, **options).strip() for op in parts)
    if "dense_resource<" in text:  # only a whole file is printed with its resources
        text = module.operation.get_asm(**options)
    return text.strip() + "\n"


def main() -> None:
    for line in sys.stdin.buffer:
        try:
            reply = _apply(msgspec.json.decode(line, type=EditOrder))
        except (Inapplicable, ir.MLIRError) as error:
            reply = Edited(why_not=excerpt(str(error), 2))
        sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()

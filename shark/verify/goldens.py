"""What an input set's outputs are held to: its entry's goldens, under its row's tolerance."""

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import Entry, InputSet, Program
from shark.schema.row import Row
from shark.verify import yardstick
from shark.verify.compare import Expected


def load(entry: Entry, program: Program, each: InputSet, row: Row) -> list[Expected]:
    """For the outputs that the row compares."""
    # A plain entry's arrays may all be parts of its first output.
    count = None if entry.manifest.plain else row.judged_outputs
    positions = each.positions[:count]
    if row.atol != "auto":
        return [
            Expected(x.name, tensors.load(entry.path, x), row.tolerance, at, x.output_type, x.file)
            for at, x in zip(positions, each.goldens, strict=False)
        ]
    if not each.references:
        raise StageError("atol=auto needs a wider reference, which this entry lacks", "setup")
    alike = program.functions[program.function_of(each)]
    return [
        yardstick.expected(entry.path, each, index, alike, row.tolerance)
        for index in range(len(positions))
    ]

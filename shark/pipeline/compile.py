"""The compile stage: a case's module, from the cache, the shared cache or the compiler."""

import dataclasses
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shark.errors import StageError
from shark.pipeline import commands
from shark.pipeline.context import Context
from shark.schema.case import Case
from shark.schema.entry import Entry, Program
from shark.schema.names import FAST
from shark.schema.row import Row
from shark.settings import Settings
from shark.store import modules
from shark.store.modules import ModuleKey, ModuleNote
from shark.store.releases import tools_of
from shark.store.runners import runner_of
from shark.system import machine
from shark.system.files import FormatError, decode, encode, key_of, write_atomically
from shark.system.journal import Journal
from shark.system.log import log
from shark.text import excerpt
from shark.toolchain import compiler, fast, flags
from shark.toolchain.devices import Device
from shark.toolchain.diagnostics import Rejected
from shark.toolchain.module import Module
from shark.toolchain.tools import Tools, compiler_files

_UNKNOWN = "unknown, in run"  # a compiler whose build cannot be told

_TRIVIAL = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.addf %x, %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


@dataclasses.dataclass(frozen=True)
class _Operations:
    names: tuple[str, ...]
    format: int = 1


def plan_module(
    entry: Entry, program: Program, device: Device, case: Case, context: Context
) -> Module:
    """The module that the case is to have: its flags, and its place in the cache."""
    with context.journal.stage("compile"):
        tools = tools_of(case.build.iree, context.settings)
        runner = runner_of(case.build, context.settings)
        given = fast.Flags(case.flags, case.run_flags)
        if FAST in given.compiler:
            given = fast.written_out(given, fast_flags(entry, program, case, context))
        extra = flags.for_release(given.compiler, tools.release())
        compile_flags = tuple(flags.compile_flags(program, case.row.dialect, device, extra))
        run_flags = tuple(flags.run_flags(device, given.runtime))
        for flag in flags.idle_flags(device, compile_flags):
            log.warning(f"{case.row.name}: {flag} has no effect on {case.kind}")
        slot = context.cache.module_slot(f"{case.row.folder}_{case.shape}_{case.build.column}")
        item = slot / key_of(_key(tools, entry, program, compile_flags, context))
    path = item / compiler.MODULE
    return Module(
        tools=tools,
        entry=entry,
        program=program,
        device=device,
        compile_flags=compile_flags,
        run_flags=run_flags,
        path=path,
        runner=runner,
    )


def fast_flags(entry: Entry, program: Program, case: Case, context: Context) -> fast.Flags:
    """What the preset `fast` stands for in this case."""
    operations = operations_of(entry, program, context)
    return fast.choose(operations, program.export, case.shape, case.kind)


def operations_of(entry: Entry, program: Program, context: Context) -> tuple[str, ...]:
    """The kinds of operation in a program. The cache keeps them, since MLIR is slow to read."""
    note = context.cache.root / "operations" / entry.manifest.files[program.mlir].sha256
    with suppress(OSError, FormatError):
        return decode(note.read_bytes(), _Operations, _Operations.format, str(note)).names
    from shark.toolchain.operators import names_if_readable

    found = _Operations(tuple(sorted(names_if_readable(entry.path / program.mlir))))
    note.parent.mkdir(exist_ok=True)
    write_atomically(note, encode(found))
    return found.names


def compile_module(plan: Module, row: Row, context: Context) -> Module:
    """The planned module, once it is in the cache. A rejection is cached too."""
    cache, journal, item = context.cache, context.journal, plan.path.parent
    with (
        journal.stage("compile"),
        _blaming_a_wrong_target(plan, context),
        cache.filling(item.parent),
    ):
        note = modules.read_note(cache, item) if cache.hold(item, context.held) else None
        note = note or _from_shared_cache(plan, context)
        lacks_phases = note and note.cost and not (note.cost.phases or note.cost.shared)
        if note and not (context.settings.benchmark and lacks_phases):
            journal.commands.append(note.command)
            cost = note.cost and dataclasses.replace(note.cost, cached=True)
        else:
            journal.progress.expected = _last_seconds(item.parent, context)
            with cache.scratch() as scratch:
                note = _compile(plan, scratch, context)
                modules.write_note(scratch, note)
                cache.commit(scratch, item, context.held)
            cost = note.cost
        if context.memory.shared_modules and not note.key.compiler.startswith(_UNKNOWN):
            context.memory.shared_modules.offer(item, journal)
        if note.rejection:
            raise _rejection(note, plan, row, context.settings)
    return dataclasses.replace(plan, cost=cost, sha256=note.sha256)


@contextmanager
def _blaming_a_wrong_target(plan: Module, context: Context) -> Iterator[None]:
    """IREE answers a target that it does not know with an error, a crash or a bare status.

    So when a compile fails, a trivial program is tried for that target, and for the usual one.
    """
    try:
        yield
    except StageError as error:
        backend = plan.device.backend
        chosen = tuple(x for x in plan.compile_flags if re.match(f"{backend.own_flags}target", x))
        usual = (
            (f"{backend.target_flag}={backend.default_target}",) if backend.default_target else ()
        )
        if error.cause not in ("error", "crash") or chosen == usual:
            raise
        refusal = _trivial_failure(plan.tools, (*backend.flags, *chosen), context)
        if not refusal or _trivial_failure(plan.tools, (*backend.flags, *usual), context):
            raise
        problem = f"this IREE can compile nothing for {shlex.join(chosen)}: {refusal}"
        raise StageError(problem, "setup", log=error.log) from error


def _trivial_failure(tools: Tools, options: tuple[str, ...], context: Context) -> str:
    known = context.memory.trivial_failures
    if (tools, options) not in known:
        with context.cache.scratch() as scratch:
            (mlir := scratch / "trivial.mlir").write_text(_TRIVIAL)
            try:
                journal = Journal(timeout=context.journal.timeout)
                compiler.compile_file(tools, mlir, options, scratch / compiler.MODULE, journal)
                known[tools, options] = ""
            except StageError as error:
                known[tools, options] = excerpt(error.log or error.diagnostic, 2)
    return known[tools, options]


def _from_shared_cache(plan: Module, context: Context) -> ModuleNote | None:
    if not (shared := context.memory.shared_modules):
        return None
    cache, item = context.cache, plan.path.parent
    with cache.scratch() as scratch:
        if not (note := shared.fetch(item.name, scratch, cache, context.journal)):
            return None
        cost = note.cost and dataclasses.replace(note.cost, shared=True)
        note = dataclasses.replace(note, command=_command(plan), cost=cost)
        modules.write_note(scratch, note)
        cache.commit(scratch, item, context.held)
    return note


def _last_seconds(slot: Path, context: Context) -> float | None:
    """How long the case took to compile, with whatever flags and compiler it last had."""
    notes = (modules.read_note(context.cache, item) for item in context.cache.items(slot))
    return next((note.cost.seconds for note in notes if note and note.cost), None)


def describe_plan(plan: Module, context: Context) -> str:
    """What `compile_module` would do, and why."""
    cache, item = context.cache, plan.path.parent
    if note := modules.read_note(cache, item):
        return "the compiler's rejection is cached" if note.rejection else "the module is cached"
    if item.exists():
        return "compile: the cached module is damaged"
    key = _key(plan.tools, plan.entry, plan.program, plan.compile_flags, context)
    notes = (modules.read_note(cache, other) for other in cache.items(item.parent))
    changes = [key.changes_since(note.key) for note in notes if note]
    fewest = min(changes, key=len, default=["it is not cached"])
    return f"compile: {'; '.join(fewest)}"


def _key(
    tools: Tools, entry: Entry, program: Program, options: tuple[str, ...], context: Context
) -> ModuleKey:
    # A file goes by its name and content, since it is in another folder on another machine.
    named = {flag: Path(x) for flag in options if (x := flags.named_file(flag))}
    names = {flag: flag.replace(f"{path.parent}/", "", 1) for flag, path in named.items()}
    return ModuleKey(
        mlir=entry.manifest.files[program.mlir].sha256,
        flags=tuple(names.get(flag, flag) for flag in options),
        files_named_by_flags={names[x]: context.cache.digest(path) for x, path in named.items()},
        cpu=key_of(machine.cpu()) if any(flag.endswith("=host") for flag in options) else "",
        compiler=_compiler_id(tools, context),
    )


def _compiler_id(tools: Tools, context: Context) -> str:
    tool, known = tools.path(compiler.TOOL), context.memory.compiler_files
    if tool not in known:
        known[tool] = compiler_files(tool)
    files = known[tool]
    if files is None:
        log.warning(f"cannot tell which build {tool} runs, so each run compiles again")
        return f"{_UNKNOWN} {context.settings.run_id}"
    return key_of([context.cache.digest(path) for path in files])


def _command(plan: Module) -> str:
    """As results show it: without the flags that only gather figures into a scratch folder."""
    tool = plan.tools.path(compiler.TOOL)
    return shlex.join(compiler.compile_command(tool, plan.mlir, plan.compile_flags, plan.path))


def _compile(plan: Module, scratch: Path, context: Context) -> ModuleNote:
    tools, journal = plan.tools, context.journal
    key = _key(plan.tools, plan.entry, plan.program, plan.compile_flags, context)
    note = ModuleNote(modules.FORMAT, key, tools.compiler_version(), _command(plan))
    before = len(journal.commands)
    try:
        cost = compiler.compile_with_cost(plan, scratch, journal, timed=context.settings.benchmark)
    except Rejected as error:
        (scratch / compiler.MODULE).unlink(missing_ok=True)
        unparsed = not compiler.parses(tools, plan.mlir, journal)
        return dataclasses.replace(note, rejection=error.diagnostic, unparsed=unparsed)
    finally:
        journal.commands[before:] = [note.command]
    digest = context.cache.digest(scratch / compiler.MODULE)
    return dataclasses.replace(note, sha256=digest, cost=cost)


def _rejection(note: ModuleNote, plan: Module, row: Row, settings: Settings) -> StageError:
    said = plan.path.with_name(compiler.LOG).read_text(encoding="utf-8")
    if not note.unparsed:
        return StageError(note.rejection, log=said)
    advice = commands.rebuilding(row, settings)
    if plan.tools.iree_dir:
        advice.append("if --iree_dir is older than the installed IREE, install its version first")
    diagnostic = f"this compiler cannot parse the stored MLIR: {note.rejection}"
    return StageError(diagnostic, "setup", advice=advice, log=said)

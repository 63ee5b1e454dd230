"""Before the stages: the device that a case is compiled for and run on."""

import dataclasses
import functools

from shark.errors import Skip, StageError, at_stage
from shark.pipeline.context import Context
from shark.schema.case import Build, Case
from shark.schema.names import device_kind
from shark.schema.result import MARKED_SKIP
from shark.store.releases import tools_of
from shark.store.runners import runner_of
from shark.system import machine
from shark.toolchain import devices
from shark.toolchain.devices import Device, NoDevice, why_absent
from shark.verify.marks import is_skipped


def find_device(case: Case, context: Context) -> Device:
    """An absent device skips the case, unless the user named it. A broken one fails it."""
    if is_skipped(case):
        raise Skip(f"{MARKED_SKIP} in xfail_{case.marked_by}")
    with at_stage("run"):
        device = present_device(case, context)
        if isinstance(device, NoDevice):
            why = why_absent(case.build.device, device)
            named = context.settings.device
            raise StageError(why, "machine") if named or device.broken else Skip(why)
        _require_runnable(device, case)
    return device


def _require_runnable(device: Device, case: Case) -> None:
    """A module for another chip would fail, or give wrong answers, through no fault of IREE's."""
    flags = dict(flag.partition("=")[::2] for flag in case.flags)
    target = flags.get(device.backend.target_flag, device.target)
    if case.build.target and target != case.build.target:
        asker = case.build.name or "--device_target"
        problem = f"{asker} asks for {case.build.target}, and the flags for {target}"
        raise StageError(problem, "setup")
    if not case.build.runner:
        return
    advice = ["leave the target out, or give --compile_only"]
    if device.software and target:
        problem = f"{device.name} is no GPU, and cannot run a module for {target}"
        raise StageError(problem, "setup", advice=advice)
    triple = flags.get("--iree-llvmcpu-target-triple", "") if device.kind == "cpu" else ""
    here = case.build.runner == "local"
    if here and triple and machine.architecture(triple.partition("-")[0]) != machine.architecture():
        problem = f"this machine is {machine.architecture()}, and cannot run a module for {triple}"
        raise StageError(problem, "setup", advice=advice)


def present_device(case: Case, context: Context) -> Device | NoDevice:
    build, known = case.build, context.memory.devices
    if not build.runner:
        return devices.as_defined(devices.unprobed(build.device, build.target), build)
    if (key := (build.label, build.target, build.iree, build.runner)) not in known:
        try:
            known[key] = _probe(build, context)
        except StageError as error:  # or each case would wait for a board that is down
            known[key] = error
    if isinstance(found := known[key], StageError):
        raise found
    return found


def _probe(build: Build, context: Context) -> Device | NoDevice:
    runner, tools = runner_of(build, context.settings), tools_of(build.iree, context.settings)
    assert runner
    found = _ask_for_device(build, functools.partial(runner.dump_devices, tools))
    if isinstance(found, NoDevice) or not (runner.remote or runner.emulator):
        return found
    facts = runner.describe()
    cpu, cores = str(facts["cpu"]), int(facts["cores"])
    name = cpu if found.kind == "cpu" else f"{found.name} at {facts['host']}"
    return dataclasses.replace(found, name=name, machine=f"{cpu}, {cores} cores", cores=cores)


def _ask_for_device(build: Build, dump_devices: devices.DumpDevices) -> Device | NoDevice:
    # Of a vendor's driver nothing is known but its name, so it is not asked for its devices.
    if build.driver and device_kind(build.driver) != build.kind:
        device = dataclasses.replace(
            devices.unprobed(build.device, build.target), name=build.driver
        )
        return devices.as_defined(device, build)
    found = devices.probe(build.driver or build.device, dump_devices, build.target)
    return found if isinstance(found, NoDevice) else devices.as_defined(found, build)

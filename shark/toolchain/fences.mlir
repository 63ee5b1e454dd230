// For a function that returns before its work is done, as under --iree-execution-model=async-external.
module @shark_fences {
  util.func public @create() -> !hal.fence {
    %c0 = arith.constant 0 : index
    %device = hal.devices.get %c0 : !hal.device
    %fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    util.return %fence : !hal.fence
  }

  util.func public @wait(%fence: !hal.fence) {
    %forever = arith.constant -1 : i32
    %status = hal.fence.await until([%fence]) timeout_millis(%forever) flags("None") : i32
    util.status.check_ok %status, "the call failed on the device"
    util.return
  }
}

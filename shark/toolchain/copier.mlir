// Copies a tensor of any type and shape on the first device, with no dispatch, and so on any driver.
module @shark_copier attributes {stream.affinity.default = #hal.device.affinity<@device>} {
  util.global private @device = #hal.device.ordinal<0> : !hal.device

  util.func public @copy(%view: !hal.buffer_view) -> !hal.buffer_view {
    %c0 = arith.constant 0 : index
    %source = hal.buffer_view.buffer<%view : !hal.buffer_view> : !hal.buffer
    %length = hal.buffer.length<%source : !hal.buffer> : index
    %empty = arith.cmpi eq, %length, %c0 : index
    cf.cond_br %empty, ^nothing, ^bytes
  ^nothing:
    util.return %view : !hal.buffer_view
  ^bytes:
    // The compiler drops a copy that it can see to be whole.
    %size = util.optimization_barrier %length : index
    %old = hal.tensor.import %source : !hal.buffer -> tensor<?xi8>{%length}
    %blank = flow.tensor.empty : tensor<?xi8>{%size}
    %new = flow.tensor.update %old, %blank[%c0] : tensor<?xi8>{%length} -> %blank as tensor<?xi8>{%size}
    %target = hal.tensor.export %new : tensor<?xi8>{%size} -> !hal.buffer

    // The runtime takes a shape only as so many operands.
    %type = hal.buffer_view.element_type<%view : !hal.buffer_view> : i32
    %encoding = hal.buffer_view.encoding_type<%view : !hal.buffer_view> : i32
    %rank = hal.buffer_view.rank<%view : !hal.buffer_view> : index
    %result = scf.index_switch %rank -> !hal.buffer_view
    case 0 {
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    case 1 {
      %d0 = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([%d0]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    case 2 {
      %d0 = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %d1 = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([%d0, %d1]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    case 3 {
      %d0 = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %d1 = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
      %d2 = hal.buffer_view.dim<%view : !hal.buffer_view>[2] : index
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([%d0, %d1, %d2]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    case 4 {
      %d0 = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %d1 = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
      %d2 = hal.buffer_view.dim<%view : !hal.buffer_view>[2] : index
      %d3 = hal.buffer_view.dim<%view : !hal.buffer_view>[3] : index
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([%d0, %d1, %d2, %d3]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    case 5 {
      %d0 = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %d1 = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
      %d2 = hal.buffer_view.dim<%view : !hal.buffer_view>[2] : index
      %d3 = hal.buffer_view.dim<%view : !hal.buffer_view>[3] : index
      %d4 = hal.buffer_view.dim<%view : !hal.buffer_view>[4] : index
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([%d0, %d1, %d2, %d3, %d4]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    case 6 {
      %d0 = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %d1 = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
      %d2 = hal.buffer_view.dim<%view : !hal.buffer_view>[2] : index
      %d3 = hal.buffer_view.dim<%view : !hal.buffer_view>[3] : index
      %d4 = hal.buffer_view.dim<%view : !hal.buffer_view>[4] : index
      %d5 = hal.buffer_view.dim<%view : !hal.buffer_view>[5] : index
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([%d0, %d1, %d2, %d3, %d4, %d5]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    case 7 {
      %d0 = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %d1 = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
      %d2 = hal.buffer_view.dim<%view : !hal.buffer_view>[2] : index
      %d3 = hal.buffer_view.dim<%view : !hal.buffer_view>[3] : index
      %d4 = hal.buffer_view.dim<%view : !hal.buffer_view>[4] : index
      %d5 = hal.buffer_view.dim<%view : !hal.buffer_view>[5] : index
      %d6 = hal.buffer_view.dim<%view : !hal.buffer_view>[6] : index
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([%d0, %d1, %d2, %d3, %d4, %d5, %d6]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    case 8 {
      %d0 = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %d1 = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
      %d2 = hal.buffer_view.dim<%view : !hal.buffer_view>[2] : index
      %d3 = hal.buffer_view.dim<%view : !hal.buffer_view>[3] : index
      %d4 = hal.buffer_view.dim<%view : !hal.buffer_view>[4] : index
      %d5 = hal.buffer_view.dim<%view : !hal.buffer_view>[5] : index
      %d6 = hal.buffer_view.dim<%view : !hal.buffer_view>[6] : index
      %d7 = hal.buffer_view.dim<%view : !hal.buffer_view>[7] : index
      %copy = hal.buffer_view.create buffer(%target : !hal.buffer)[%c0, %length]
          shape([%d0, %d1, %d2, %d3, %d4, %d5, %d6, %d7]) type(%type) encoding(%encoding) : !hal.buffer_view
      scf.yield %copy : !hal.buffer_view
    }
    default {
      scf.yield %view : !hal.buffer_view
    }
    util.return %result : !hal.buffer_view
  }
}

// Two steps of a mixture-of-experts layer, written by hand. norm_and_route.py makes their data.

#element = affine_map<(row, column) -> (row, column)>
#row = affine_map<(row, column) -> (row)>
#column = affine_map<(row, column) -> (column)>

// x / sqrt(mean(x * x) + 1e-5) * gain, for each row of x.
func.func @rms_norm(%x: tensor<?x8xf32>, %gain: tensor<8xf32>) -> tensor<?x8xf32> {
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %width = arith.constant 8.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %rows = tensor.dim %x, %first : tensor<?x8xf32>
  %sums = tensor.empty(%rows) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%sums : tensor<?xf32>) -> tensor<?xf32>
  %squares = linalg.reduce ins(%x : tensor<?x8xf32>) outs(%zeros : tensor<?xf32>) dimensions = [1]
    (%value: f32, %sum: f32) {
      %square = arith.mulf %value, %value : f32
      %next = arith.addf %square, %sum : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty(%rows) : tensor<?x8xf32>
  %normed = linalg.generic
      {indexing_maps = [#element, #row, #column, #element], iterator_types = ["parallel", "parallel"]}
      ins(%x, %squares, %gain : tensor<?x8xf32>, tensor<?xf32>, tensor<8xf32>)
      outs(%empty : tensor<?x8xf32>) {
    ^element(%value: f32, %sum: f32, %factor: f32, %unused: f32):
      %mean = arith.divf %sum, %width : f32
      %safe = arith.addf %mean, %epsilon : f32
      %scale = math.rsqrt %safe : f32
      %unit = arith.mulf %value, %scale : f32
      %result = arith.mulf %unit, %factor : f32
      linalg.yield %result : f32
  } -> tensor<?x8xf32>
  return %normed : tensor<?x8xf32>
}

// softmax(x @ router): each row's share for each of three experts.
func.func @route(%x: tensor<?x8xf32>, %router: tensor<8x3xf32>) -> tensor<?x3xf32> {
  %first = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %first : tensor<?x8xf32>
  %empty = tensor.empty(%rows) : tensor<?x3xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
  %scores = linalg.matmul ins(%x, %router : tensor<?x8xf32>, tensor<8x3xf32>)
      outs(%zeros : tensor<?x3xf32>) -> tensor<?x3xf32>
  %shares = linalg.softmax dimension(1) ins(%scores : tensor<?x3xf32>)
      outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
  return %shares : tensor<?x3xf32>
}

func.func @main(%x: tensor<2x4xf32>, %w: tensor<8x3xf32>, %scales: tensor<2x2xf8E5M3FNU>,
                %places: tensor<2x4xi8>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %y = stablehlo.dot_general %x, %w, [%scales, %places], contracting_dims = [1] x [0] {
    block_scaling_config = #stablehlo.block_scaling_config<
      lhs = <scale_idx = 2, strides = [0, 2], steps = [0, 1], block_sizes = [1, 2]>>,
    sparsity_config = #stablehlo.sparsity_config<
      lhs = <num_non_zero = 1, block_size = 2, dimension = 1, stride = 2, idx = 3>>
  } : (tensor<2x4xf32>, tensor<8x3xf32>, tensor<2x2xf8E5M3FNU>, tensor<2x4xi8>) -> tensor<?x3xf32>
  %shape = shape.shape_of %y : tensor<?x3xf32> -> tensor<2xindex>
  %fits = shape.cstr_broadcastable %shape, %shape : tensor<2xindex>, tensor<2xindex>
  %r = shape.assuming %fits -> (tensor<?x?xf32>) {
    %all = shape.num_elements %shape : tensor<2xindex> -> index
    %columns = tensor.dim %y, %c0 : tensor<?x3xf32>
    %rows = arith.floordivsi %all, %columns : index
    %sizes = tensor.from_elements %rows, %columns : tensor<2xindex>
    %z = stablehlo.dynamic_reshape %y, %sizes : (tensor<?x3xf32>, tensor<2xindex>) -> tensor<?x?xf32>
    shape.assuming_yield %z : tensor<?x?xf32>
  }
  return %r : tensor<?x?xf32>
}

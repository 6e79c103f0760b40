func.func @main(%x: tensor<2x3xf32>, %y: tensor<4x5x6xi32>) -> (tensor<7x8xf32>, tensor<4x5x6xi32>) {
  // The dimension is not an attribute of this op.
  %n = "stablehlo.negate"(%x) {dimension = 1 : i64} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %r:2 = stablehlo.custom_call @update(%n, %y) {
    operand_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<[1, 2, 0]> : tensor<3xindex>],
    result_layouts = [dense<[1, 0]> : tensor<2xindex>, dense<[1, 2, 0]> : tensor<3xindex>],
    output_operand_aliases = [#stablehlo.output_operand_alias<
      output_tuple_indices = [1], operand_index = 1, operand_tuple_indices = []>]
  } : (tensor<2x3xf32>, tensor<4x5x6xi32>) -> (tensor<7x8xf32>, tensor<4x5x6xi32>)
  return %r#0, %r#1 : tensor<7x8xf32>, tensor<4x5x6xi32>
}

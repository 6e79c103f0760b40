func.func private @ramp(%n: tensor<i32>) -> tensor<?xf32> {
  %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %ramp = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  return %ramp : tensor<?xf32>
}
func.func @main(%k: tensor<i32>, %x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xbf16>) {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %ok = stablehlo.compare GE, %n, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%ok, %n) {error_message = "{0}"} : (tensor<i1>, tensor<i32>) -> ()
  %ramp = call @ramp(%n) : (tensor<i32>) -> tensor<?xf32>
  %top:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%ramp, %n) : (tensor<?xf32>, tensor<i32>) -> (tensor<?xf32>, tensor<?xi32>)
  %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %y = stablehlo.custom_call @f(%x, %shape) {indices_of_shape_operands = dense<1> : tensor<1xi64>} : (tensor<?xf32>, tensor<1xi32>) -> tensor<?xf32>
  %z = stablehlo.convert %y : (tensor<?xf32>) -> tensor<?xbf16>
  return %top#0, %z : tensor<?xf32>, tensor<?xbf16>
}

// A tiled product, a reduction, a scan, a scatter, narrow types and f64, for spirv-val.
func.func @main(%x: tensor<128x128xf32>, %at: tensor<128x1xi32>)
    -> (tensor<128xf32>, tensor<128xbf16>, tensor<128x128xi8>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %product = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
    : (tensor<128x128xf32>, tensor<128x128xf32>) -> tensor<128x128xf32>
  %sums = stablehlo.reduce(%product init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<128x128xf32>, tensor<f32>) -> tensor<128xf32>
  %running = "stablehlo.reduce_window"(%sums, %zero) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %sum = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %sum : tensor<f32>
  }) {window_dimensions = array<i64: 128>, padding = dense<[[127, 0]]> : tensor<1x2xi64>}
    : (tensor<128xf32>, tensor<f32>) -> tensor<128xf32>
  %scattered = "stablehlo.scatter"(%sums, %at, %running) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %sum = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<128xf32>, tensor<128x1xi32>, tensor<128xf32>) -> tensor<128xf32>
  %wide = stablehlo.convert %sums : (tensor<128xf32>) -> tensor<128xf64>
  %root = stablehlo.sqrt %wide : tensor<128xf64>
  %rest = stablehlo.remainder %wide, %root : tensor<128xf64>
  %ratio = stablehlo.divide %rest, %root : tensor<128xf64>
  %half = stablehlo.convert %ratio : (tensor<128xf64>) -> tensor<128xbf16>
  %bytes = stablehlo.convert %x : (tensor<128x128xf32>) -> tensor<128x128xi8>
  %turned = stablehlo.transpose %bytes, dims = [1, 0] : (tensor<128x128xi8>) -> tensor<128x128xi8>
  return %scattered, %half, %turned : tensor<128xf32>, tensor<128xbf16>, tensor<128x128xi8>
}

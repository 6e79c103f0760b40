// The softmax of each row of a matrix product. Try: tenon explain classifier.mlir
func.func @main(%x: tensor<256x64xf32>, %w: tensor<64x512xf32>) -> tensor<256x512xf32> {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %scores = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<256x64xf32>, tensor<64x512xf32>) -> tensor<256x512xf32>
  %max = stablehlo.reduce(%scores init: %lowest) applies stablehlo.maximum across dimensions = [1]
      : (tensor<256x512xf32>, tensor<f32>) -> tensor<256xf32>
  %maxes = stablehlo.broadcast_in_dim %max, dims = [0] : (tensor<256xf32>) -> tensor<256x512xf32>
  %shifted = stablehlo.subtract %scores, %maxes : tensor<256x512xf32>
  %weights = stablehlo.exponential %shifted : tensor<256x512xf32>
  %sum = stablehlo.reduce(%weights init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<256x512xf32>, tensor<f32>) -> tensor<256xf32>
  %sums = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<256xf32>) -> tensor<256x512xf32>
  %y = stablehlo.divide %weights, %sums : tensor<256x512xf32>
  return %y : tensor<256x512xf32>
}

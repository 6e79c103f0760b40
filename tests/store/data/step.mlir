// Tenon 0.1.0 made step.1.executable and step.1.snapshot from this, with fuse-rows disabled and the
// arguments 0...5 and 3. Never make them again: they stand for the files that users have.
func.func private @twice(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = stablehlo.add %x, %x : tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

func.func @main(%x: tensor<2x3xf32> {mhlo.layout_mode = "{0,1}", tf.aliasing_output = 0 : i32},
                %trips: tensor<i32>) -> (tensor<2x3xf32>, tensor<2xf32>, tensor<2xf32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %loop:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<2x3xf32>
  cond {
    %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %doubled = func.call @twice(%y) : (tensor<2x3xf32>) -> tensor<2x3xf32>
    stablehlo.return %next, %doubled : tensor<i32>, tensor<2x3xf32>
  }
  %weights = stablehlo.constant dense<[1.0, 10.0, 100.0]> : tensor<3xf32>
  %product = stablehlo.dot_general %loop#1, %weights, contracting_dims = [1] x [0]
      : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  %odd = stablehlo.constant dense<[0x7FC01234, 0x80000000]> : tensor<2xf32>
  return %loop#1, %product, %odd : tensor<2x3xf32>, tensor<2xf32>, tensor<2xf32>
}

// A plan with a loop, a branch, a constant and a transfer to the host.
!m = tensor<256x256xf32>
func.func @main(%x: !m {jax.buffer_donor = true}, %n: tensor<i32>, %t: !stablehlo.token) -> !m {
  %steps = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %r:2 = stablehlo.while(%i = %n, %y = %x) : tensor<i32>, !m cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %z = "stablehlo.case"(%i) ({
      %product = stablehlo.dot %y, %y : (!m, !m) -> !m
      stablehlo.return %product : !m
    }, {
      stablehlo.return %x : !m
    }) : (tensor<i32>) -> !m
    %j = stablehlo.add %i, %n : tensor<i32>
    stablehlo.return %j, %z : tensor<i32>, !m
  }
  %sent = "stablehlo.outfeed"(%steps, %t) : (tensor<2xi32>, !stablehlo.token) -> !stablehlo.token
  return %r#1 : !m
}

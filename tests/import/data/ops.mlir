// One use of each op that has attributes or regions. After a change, run serialize.py.
module @ops attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main(%x: tensor<4x4xf32> {tf.aliasing_output = 0 : i32} loc("x"), %i: tensor<i32>) -> (tensor<4x4xf32> {jax.result_info = "y"}) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %row = stablehlo.constant dense<[1.5, -2.0, 0x7F800000, 1.0e-3]> : tensor<4xf32>
    %bits = stablehlo.constant dense<[true, false, false, true, true, false, false, false, true]> : tensor<9xi1>
    %all = stablehlo.constant dense<true> : tensor<20xi1>
    %nibbles = stablehlo.constant dense<[-8, 7, -1]> : tensor<3xi4>
    %pair = stablehlo.constant dense<[(1.0, 2.0), (3.0, -4.0)]> : tensor<2xcomplex<f64>>
    %state = stablehlo.constant dense<[1, 18446744073709551615]> : tensor<2xui64>
    %size = stablehlo.constant dense<3> : tensor<1xi64>
    %iota = stablehlo.iota dim = 0 : tensor<2x1xi32>
    %0 = stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<4xf32>) -> tensor<4x4xf32>
    %1 = stablehlo.compare LT, %x, %0, TOTALORDER : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xi1>
    %2 = stablehlo.select %1, %x, %0 : tensor<4x4xi1>, tensor<4x4xf32>
    %3 = stablehlo.clamp %zero, %2, %0 : (tensor<f32>, tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    %4 = stablehlo.reduce_precision %3, format = e5m10 : tensor<4x4xf32>
    %5 = stablehlo.dot_general %4, %x, contracting_dims = [1] x [0], precision = [HIGH, HIGHEST] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32> loc(callsite("layer"("model.py":12:8 to :20) at "train.py":3:1))
    %6 = stablehlo.transpose %5, dims = [1, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %7 = stablehlo.reverse %6, dims = [0] : tensor<4x4xf32>
    %8 = stablehlo.slice %7 [0:4:2, 1:3] : (tensor<4x4xf32>) -> tensor<2x2xf32>
    %9 = stablehlo.pad %8, %zero, low = [1, -1], high = [0, 3], interior = [1, 0] : (tensor<2x2xf32>, tensor<f32>) -> tensor<4x4xf32>
    %10 = stablehlo.dynamic_slice %9, %i, %i, sizes = [1, 2] : (tensor<4x4xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
    %11 = stablehlo.concatenate %10, %10, dim = 1 : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x4xf32>
    %12 = stablehlo.dynamic_update_slice %x, %11, %i, %i : (tensor<4x4xf32>, tensor<1x4xf32>, tensor<i32>, tensor<i32>) -> tensor<4x4xf32>
    %13 = "stablehlo.gather"(%12, %iota) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 4>}> : (tensor<4x4xf32>, tensor<2x1xi32>) -> tensor<2x4xf32>
    %14 = "stablehlo.scatter"(%x, %iota, %13) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      stablehlo.return %b : tensor<f32>
    }) : (tensor<4x4xf32>, tensor<2x1xi32>, tensor<2x4xf32>) -> tensor<4x4xf32>
    %15 = stablehlo.cholesky %14, lower = true : tensor<4x4xf32>
    %16 = "stablehlo.triangular_solve"(%15, %x) <{left_side = true, lower = true, transpose_a = #stablehlo<transpose ADJOINT>, unit_diagonal = false}> : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
    %17 = "stablehlo.sort"(%16) <{is_stable = true}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1>
    }) : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %18 = "stablehlo.map"(%17) <{dimensions = array<i64: 0, 1>}> ({
    ^bb0(%a: tensor<f32>):
      %larger = stablehlo.maximum %a, %zero : tensor<f32>
      stablehlo.return %larger : tensor<f32>
    }) : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %19 = "stablehlo.reduce_window"(%18, %zero) <{window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 2, 2>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %larger = stablehlo.maximum %a, %b : tensor<f32>
      stablehlo.return %larger : tensor<f32>
    }) : (tensor<4x4xf32>, tensor<f32>) -> tensor<2x2xf32>
    %20 = "stablehlo.select_and_scatter"(%x, %19, %zero) <{padding = dense<[[1, 0], [0, 1]]> : tensor<2x2xi64>, window_dimensions = array<i64: 3, 3>, window_strides = array<i64: 2, 2>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %first = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %first : tensor<i1>
    }, {
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %sum = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %sum : tensor<f32>
    }) : (tensor<4x4xf32>, tensor<2x2xf32>, tensor<f32>) -> tensor<4x4xf32>
    %21 = stablehlo.reduce(%20 init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4x4xf32>, tensor<f32>) -> tensor<4xf32>
    %22:3 = "stablehlo.batch_norm_training"(%x, %21, %row) <{epsilon = 1.0e-3 : f32, feature_index = 1 : i64}> : (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>)
    %23:3 = "stablehlo.batch_norm_grad"(%x, %row, %22#1, %22#2, %22#0) <{epsilon = 1.0e-3 : f32, feature_index = 1 : i64}> : (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>)
    %24 = "stablehlo.batch_norm_inference"(%23#0, %row, %row, %23#1, %23#2) <{epsilon = 1.0e-3 : f32, feature_index = 0 : i64}> : (tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4x4xf32>
    %25 = stablehlo.reshape %24 : (tensor<4x4xf32>) -> tensor<2x4x2xf32>
    %26 = stablehlo.convolution(%25, %25) dim_numbers = [b, 0, f]x[o, 0, i]->[f, b, 0], window = {stride = [2], pad = [[1, 2]], lhs_dilate = [2], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x4x2xf32>, tensor<2x4x2xf32>) -> tensor<2x2x4xf32>
    %27 = stablehlo.fft %26, type = RFFT, length = [4] : (tensor<2x2x4xf32>) -> tensor<2x2x3xcomplex<f32>>
    %28 = stablehlo.convert %x : (tensor<4x4xf32>) -> tensor<4x4xbf16>
    %29 = stablehlo.bitcast_convert %28 : (tensor<4x4xbf16>) -> tensor<4x4x2xui8>
    %30:2 = stablehlo.rng_bit_generator %state, algorithm = PHILOX : (tensor<2xui64>) -> (tensor<2xui64>, tensor<5xui32>)
    %31 = stablehlo.rng %zero, %zero, %size, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<3xf32>
    %32 = stablehlo.after_all : !stablehlo.token
    %33 = "stablehlo.send"(%31, %32) <{channel_handle = #stablehlo.channel_handle<handle = 7, type = 2>, is_host_transfer = true}> : (tensor<3xf32>, !stablehlo.token) -> !stablehlo.token
    %34:2 = "stablehlo.recv"(%33) <{channel_handle = #stablehlo.channel_handle<handle = 8, type = 3>, is_host_transfer = true}> : (!stablehlo.token) -> (tensor<i1>, !stablehlo.token)
    %35:2 = stablehlo.while(%n = %i, %y = %x) : tensor<i32>, tensor<4x4xf32>
    cond {
      stablehlo.return %34#0 : tensor<i1>
    } do {
      %next = func.call @twice(%y) : (tensor<4x4xf32>) -> tensor<4x4xf32>
      stablehlo.return %n, %next : tensor<i32>, tensor<4x4xf32>
    }
    %36 = "stablehlo.case"(%35#0) ({
      stablehlo.return %35#1 : tensor<4x4xf32>
    }, {
      stablehlo.return %24 : tensor<4x4xf32>
    }) : (tensor<i32>) -> tensor<4x4xf32>
    %37 = stablehlo.composite "my.twice" %36 {decomposition = @twice} : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %38 = stablehlo.optimization_barrier %37 : tensor<4x4xf32>
    stablehlo.custom_call @keep(%bits, %all, %nibbles, %pair, %27, %29, %30#1) {backend_config = "a\22\00", has_side_effect = true} : (tensor<9xi1>, tensor<20xi1>, tensor<3xi4>, tensor<2xcomplex<f64>>, tensor<2x2x3xcomplex<f32>>, tensor<4x4x2xui8>, tensor<5xui32>) -> ()
    %39 = stablehlo.custom_call @update(%27, %38) {output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 1, operand_tuple_indices = []>]} : (tensor<2x2x3xcomplex<f32>>, tensor<4x4xf32>) -> tensor<4x4xf32>
    return %39 : tensor<4x4xf32>
  }
  func.func private @twice(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
    %0 = stablehlo.add %x, %x : tensor<4x4xf32>
    return %0 : tensor<4x4xf32>
  }
}

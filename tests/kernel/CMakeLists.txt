tenon_test(kernel tenon_conform_kit)

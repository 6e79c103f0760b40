tenon_test(plugins tenon_conform_kit)

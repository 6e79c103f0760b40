tenon_test(cuda_standin cuda_standin_driver cuda_standin_cublaslt
           $<TARGET_NAME_IF_EXISTS:cuda_standin_nccl>)
# An RPATH, unlike a RUNPATH, wins over an LD_LIBRARY_PATH that leads to NVIDIA's libraries.
target_link_options(cuda_standin_test PRIVATE LINKER:--disable-new-dtags)

/* Ahead-of-time output: a program as a C header and a static library that run without Tenon. C99.
 * The conventions of tenon.h apply. */
#ifndef TENON_AOT_H_
#define TENON_AOT_H_

#include "tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The contents of two files. */
typedef struct TenonAotFiles {
  size_t struct_size;
  const char* header; /* NAME.h, which documents the library. */
  size_t header_size;
  const void* library; /* libNAME.a */
  size_t library_size;
} TenonAotFiles;

/* Compiles a computation for `device`, or for the options' target. `name` is a C identifier, with
 * which the program's symbols begin. `options` may be null.
 *
 * Fails with TENON_UNIMPLEMENTED if the plugin has no such output, or if the program needs several
 * devices, the host, a custom call or a library. */
TENON_EXPORT TenonError* tenon_aot_compile(TenonClient* client, int32_t device,
                                           const TenonComputation* computation,
                                           const TenonCompileOptions* options, const char* name,
                                           const TenonAotFiles** files);
TENON_EXPORT void tenon_aot_files_destroy(const TenonAotFiles* files);

#ifdef __cplusplus
}
#endif

#endif /* TENON_AOT_H_ */

// An ahead-of-time library includes this folder's sources with EXECUTOR_FUNCTION defined as
// `static`, so that their names meet neither the application's nor those of another release.
#pragma once

#if defined(__cplusplus)
#define EXECUTOR_FUNCTION extern "C"
#elif !defined(EXECUTOR_FUNCTION)
#define EXECUTOR_FUNCTION
#endif

// The default floating-point mode rounds to nearest, keeps subnormals and traps nothing. An
// application, or a library built with -ffast-math, may have set another. C and C++.
#pragma once

#include <fenv.h>
#include <fpu_control.h>
#include <stdbool.h>

typedef struct SavedFloatMode {
  bool is_default;
  femode_t mode;  // Unless it is the default.
} SavedFloatMode;

// Reading the registers costs far less than writing them.
static inline bool IsInDefaultFloatMode(void) {
#if defined(__x86_64__)
  enum { kDefaultMxcsr = 0x1f80, kStatusFlags = 0x3f };
  if ((__builtin_ia32_stmxcsr() & ~kStatusFlags) != kDefaultMxcsr) return false;
#endif
  fpu_control_t control;
  _FPU_GETCW(control);
  return control == _FPU_DEFAULT;
}

static inline void SetDefaultFloatMode(void) {
  if (!IsInDefaultFloatMode()) fesetmode(FE_DFL_MODE);
}

static inline void EnterDefaultFloatMode(SavedFloatMode* saved) {
  saved->is_default = IsInDefaultFloatMode();
  if (saved->is_default) return;
  fegetmode(&saved->mode);
  fesetmode(FE_DFL_MODE);
}

// Also undoes what foreign code has set meanwhile.
static inline void RestoreFloatMode(const SavedFloatMode* saved) {
  SetDefaultFloatMode();
  if (!saved->is_default) fesetmode(&saved->mode);
}

#ifdef __cplusplus
// While this lives, the thread is in the default mode, and so are the threads that it starts.
class DefaultFloatMode {
 public:
  DefaultFloatMode() { EnterDefaultFloatMode(&saved_); }
  ~DefaultFloatMode() { RestoreFloatMode(&saved_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  SavedFloatMode saved_;
};
#endif

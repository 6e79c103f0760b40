#pragma once

#include <fpu_control.h>

namespace tenon::plugin {

// While this lives, kernels that the thread runs, and threads that it starts, round to nearest and
// keep subnormals, whatever its owner has set. This reads the control register directly, because
// fegetenv takes 100 cycles.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (!IsDefault()) Set(kDefault);
  }
  ~DefaultFloatMode() {
    if (!IsDefault()) Set(saved_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr unsigned kDefault = 0x1f80;
  static constexpr unsigned kStatusFlags = 0x3f;
  static unsigned Get() { return __builtin_ia32_stmxcsr(); }
  static void Set(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
  static constexpr unsigned kDefault = _FPU_DEFAULT;
  static constexpr unsigned kStatusFlags = 0;
  static unsigned Get() {
    fpu_control_t mode;
    _FPU_GETCW(mode);
    return mode;
  }
  static void Set(fpu_control_t mode) { _FPU_SETCW(mode); }
#endif
  bool IsDefault() const { return (saved_ & ~kStatusFlags) == kDefault; }

  unsigned saved_ = Get();
};

}  // namespace tenon::plugin

// Which devices may reach into each other's memory. The driver only says what the hardware could
// do, and some machines then lose the bytes without an error, so each pair is tried first.
#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "gpu_cuda/gpu.h"

namespace tenon::plugin::cuda {

enum class Link : uint8_t {
  kNone,       // The driver offers none.
  kDirect,     // It works, and each device may use the other's memory.
  kUntrusted,  // The driver offers one, which NCCL would take, but it must not be used.
};

class PeerLinks {
 public:
  explicit PeerLinks(bool is_wanted) : is_wanted_(is_wanted) {}

  // Of two different devices. The first call for a pair tries it.
  Link Between(Gpu& a, Gpu& b);
  // `to` may be `from`. Returns when the copy is done.
  void Copy(Gpu& from, const TenonBinding& source, Gpu& to, const TenonBinding& destination);

 private:
  Link Establish(Gpu& a, Gpu& b);

  const bool is_wanted_;
  std::mutex mutex_;
  std::map<std::pair<const Gpu*, const Gpu*>, Link> links_;
  bool has_warned_ = false;
};

}  // namespace tenon::plugin::cuda

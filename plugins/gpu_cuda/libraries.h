// What claimed ops run on: NVIDIA's libraries, and LAPACK on the host.
#pragma once

#include "common/lapack/lapack.h"
#include "gpu_cuda/library.h"

namespace tenon::plugin::cuda {

class Libraries {
 public:
  Libraries(const TenonHost& host, const std::optional<Driver>& driver);

  // Bit n is set if one of them is for TenonClaimOp n.
  uint64_t ops() const;
  // Null if the op is left to the host, or to no library.
  Library* For(int32_t op) const;
  // Before any is opened.
  void AddAsker(const std::string& target);
  Lapack& lapack() { return lapack_; }

 private:
  Lapack lapack_;
  std::vector<std::unique_ptr<Library>> libraries_;
};

}  // namespace tenon::plugin::cuda

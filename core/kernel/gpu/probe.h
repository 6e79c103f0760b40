// Emits part of a fusion into a throwaway function, to see how it touches memory.
#pragma once

#include "core/kernel/emit/fusion_body.h"

namespace tenon::gpu {

class Probe {
 public:
  explicit Probe(const FusionBody& original);

  FusionBody& body() { return body_; }
  // An unknown index below `size`, and one for each of `dims`.
  Index Any(int64_t size);
  Indices Any(const Dims& dims);
  // An unknown vector of consecutive indices below `size`.
  Index AnyVector(int64_t size, int lanes);

  // The bytes that memory must deliver, relatively, if neighbouring threads differ in `variable`.
  double CostAlong(const Index& variable) const;
  // Whether each access so far is to one element, or to a whole vector of neighbours.
  bool IsContiguous();

 private:
  Module module_;
  Emitter emitter_;
  FusionBody body_;
  std::vector<Access> accesses_;
  std::map<int32_t, Shape> arrays_;  // By handle.
  int arguments_;
};

// The lanes that make the widest access of a fusion as wide as the device's, within reason.
int WidestLanes(const FusionBody& body);

// The last axis that is longer than 1, or -1.
int LastLongAxis(const Dims& dims);

}  // namespace tenon::gpu

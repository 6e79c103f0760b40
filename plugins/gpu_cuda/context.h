// A device, and the primary context that it shares with the process's other users of CUDA.
#pragma once

#include "c_api/tenon_types.h"
#include "gpu_cuda/driver.h"

namespace tenon::plugin::cuda {

// What can be asked with no context, which would take time and memory.
class Card {
 public:
  Card(const Driver& driver, int ordinal);

  const Driver& driver() const { return *driver_; }
  CUdevice handle() const { return handle_; }
  int Attribute(CUdevice_attribute attribute) const;
  int Capability() const;  // 90 for sm_90.
  uint64_t MemoryBytes() const;
  std::string Name() const;
  std::string PciAddress() const;  // As Linux spells it: "0000:3b:00.0".
  bool IsBehindIommu() const;
  bool CanAccess(const Card& peer) const;
  bool HasNvlinkTo(const Card& peer) const;
  // Only for a card that some target suits.
  void Describe(TenonDeviceDescription& description) const;

 private:
  const Driver* driver_;
  CUdevice handle_ = 0;
};

class Context {
 public:
  // Makes the context current, and afterwards the caller's again. Meanwhile the thread may allocate
  // and wait even if another library is capturing a graph, which by default would fail both.
  class Scope {
   public:
    explicit Scope(const Context& context);
    // For cleaning up, which goes on even if the context is lost.
    Scope(const Context& context, std::nothrow_t);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const Context& context_;
    CUresult pushed_;
    CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUresult relaxed_;
  };

  explicit Context(const Card& card);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const Card& card() const { return card_; }
  const Driver& driver() const { return card_.driver(); }
  CUcontext handle() const { return handle_; }

  // These need a Scope. The stream does not synchronise with the default stream.
  Owned<CUstream> NewStream() const;
  Owned<CUevent> NewEvent() const;

 private:
  Card card_;
  CUcontext handle_ = nullptr;
};

}  // namespace tenon::plugin::cuda

// An open device, which makes Vulkan's objects.
#pragma once

#include "gpu_vulkan/device/card.h"

namespace tenon::plugin::vulkan {

class Context {
 public:
  explicit Context(const Card& card) : card_(card), device_(card.Open()) {}

  const Card& card() const { return card_; }
  const Instance& vk() const { return *card_.vk; }
  VkDevice device() const { return device_.get(); }

  template <typename Handle>
  using Destroy = void (*)(VkDevice, Handle, const VkAllocationCallbacks*);

  template <typename Handle>
  Owned<Handle> Own(Handle handle, Destroy<Handle> destroy) const {
    return {handle, [this, destroy](Handle made) { destroy(device(), made, nullptr); }};
  }

  template <typename Info, typename Handle>
  Owned<Handle> Create(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                          Handle*),
                       Destroy<Handle> destroy, const std::type_identity_t<Info>& info,
                       std::string_view action) const {
    Handle handle = nullptr;
    Check(create(device(), &info, nullptr, &handle), action);
    return Own(handle, destroy);
  }

 private:
  const Card card_;
  const Owned<VkDevice> device_;
};

}  // namespace tenon::plugin::vulkan

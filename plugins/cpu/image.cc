#include "cpu/image.h"

#include "common/serialization.h"

namespace tenon::plugin::cpu {
namespace {

constexpr std::string_view kMagic = "TenonCpu1";

}  // namespace

std::string Serialize(const Image& image) {
  Writer write(kMagic);
  write(image.extensions, image.kernels, image.objects);
  return write.bytes();
}

Image ParseImage(std::string_view bytes) {
  Reader read(bytes, kMagic, "cpu");
  Image image;
  read(image.extensions, image.kernels, image.objects);
  return image;
}

}  // namespace tenon::plugin::cpu

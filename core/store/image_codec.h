// Compiled code as files hold it. Only the build that wrote it reads it, so it has no version.
//
// An image is stored relative to the program that it was compiled from, and is read against one of
// the same fingerprint. That supplies the large constants and all source locations.
#pragma once

#include "core/cache/fingerprint.h"
#include "core/ir/program.h"
#include "core/plan/image.h"
#include "core/store/codec.h"

namespace tenon::store {

// `key` stands for the program, the options, the kind of device and the builds involved.
Encoder EncodeImage(const Image& image, const Fingerprint& key, const Program& program);

// Fails if the image has another key. Checks the plan's positions and sizes, but not the code.
absl::StatusOr<Image> DecodeImage(Decoder decoder, const Fingerprint& key, const Program& program);

}  // namespace tenon::store

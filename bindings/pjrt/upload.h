// Buffers that exist before their elements do.
#pragma once

#include <deque>
#include <mutex>
#include <shared_mutex>

#include "buffer.h"
#include "client.h"

namespace tenon::pjrt {

// What PJRT calls a transfer manager.
class Uploads {
 public:
  explicit Uploads(const CreateUploadsArguments& call);

  Device* device() const { return memory_.device; }
  size_t count() const { return uploads_.size(); }
  size_t SizeOf(int32_t index) { return At(index).size; }

  Buffer* TakeBuffer(int32_t index);
  void Write(const UploadArguments& call);
  void Fail(int32_t index, TenonCode code, std::string_view message);

 private:
  struct Upload {
    ~Upload();  // Fails the buffer unless it is finished.

    std::shared_mutex mutex;  // Writers share it, so that they copy side by side.
    TenonUpload* handle = nullptr;
    std::unique_ptr<Buffer> buffer;
    size_t size = 0;
  };

  Upload& At(int32_t index);
  static void Finish(Upload& upload, TenonError* error);

  Memory& memory_;
  std::deque<Upload> uploads_;
};

void CreateUninitializedBuffer(UninitializedArguments& call);

}  // namespace tenon::pjrt

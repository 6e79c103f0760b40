// A current context on the stand-in, with shorthands for memory and small kernels.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "control.h"

#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)

using Words = std::vector<uint32_t>;

inline constexpr uint32_t kPoisonWord = 0xFFFFFFFF;

class Standin : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static CUstream NewStream(unsigned flags = CU_STREAM_NON_BLOCKING);
  static CUevent NewEvent();
  CUdeviceptr Upload(const Words& words);
  // Waits for `stream_` only.
  Words Download(CUdeviceptr address, size_t count);

  // A module with the entry `k`, whose one parameter is a pointer. Before `body`, %base is that
  // pointer, %thread the thread's index, and %mine the address of the word with that index.
  static std::string ModuleText(const std::string& body, const std::string& directives = "",
                                const std::string& declarations = "");
  static CUfunction Compile(const std::string& body, const std::string& directives = "",
                            const std::string& declarations = "");
  CUresult Launch(CUfunction function, CUdeviceptr argument, unsigned threads = 1,
                  unsigned blocks = 1, unsigned shared_bytes = 0);

  // Runs a block with a thread for each word, and returns the words as it leaves them.
  Words Transform(const std::string& body, const Words& words,
                  const std::string& declarations = "");
  // Expects such a run to fail with `code`, and the diagnosis to contain `text`.
  void ExpectFault(const std::string& body, unsigned threads, CUresult code,
                   const std::string& text);

  // Replaces the contexts by fresh ones.
  void Restart();

  CUcontext context_ = nullptr;
  CUcontext other_context_ = nullptr;
  CUstream stream_ = nullptr;
};

Words Iota(size_t count);

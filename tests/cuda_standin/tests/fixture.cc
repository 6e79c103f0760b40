#include "tests/fixture.h"

#include <numeric>

void Standin::SetUp() {
  EXPECT_OK(cuInit(0));
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context_, 0));
  EXPECT_OK(cuDevicePrimaryCtxRetain(&other_context_, 1));
  EXPECT_OK(cuCtxSetCurrent(context_));
  stream_ = NewStream();
}

void Standin::TearDown() {
  cudaStandinClearFailures();
  EXPECT_OK(cuCtxSetCurrent(nullptr));
  EXPECT_OK(cuDevicePrimaryCtxRelease(0));
  EXPECT_OK(cuDevicePrimaryCtxRelease(1));
}

void Standin::Restart() {
  TearDown();
  SetUp();
}

CUstream Standin::NewStream(unsigned flags) {
  CUstream stream = nullptr;
  EXPECT_OK(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent Standin::NewEvent() {
  CUevent event = nullptr;
  EXPECT_OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

CUdeviceptr Standin::Upload(const Words& words) {
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, words.size() * 4));
  EXPECT_OK(cuMemcpyHtoDAsync(address, words.data(), words.size() * 4, stream_));
  EXPECT_OK(cuStreamSynchronize(stream_));
  return address;
}

Words Standin::Download(CUdeviceptr address, size_t count) {
  Words words(count);
  EXPECT_OK(cuMemcpyDtoHAsync(words.data(), address, count * 4, stream_));
  return words;
}

std::string Standin::ModuleText(const std::string& body, const std::string& directives,
                                const std::string& declarations) {
  return ".version 8.0\n.target sm_90\n.address_size 64\n" + declarations +
         ".visible .entry k(.param .u64 pointer) " + directives +
         "{ .reg .b64 %base, %mine, %d<8>; .reg .b32 %thread, %r<8>; .reg .b16 %h<8>;"
         ".reg .pred %p<4>; ld.param.u64 %base, [pointer]; mov.u32 %thread, %tid.x;"
         "mad.wide.u32 %mine, %thread, 4, %base;\n" +
         body + "\nret; }";
}

CUfunction Standin::Compile(const std::string& body, const std::string& directives,
                            const std::string& declarations) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  EXPECT_OK(cuModuleLoadData(&module, ModuleText(body, directives, declarations).c_str()));
  EXPECT_OK(cuModuleGetFunction(&function, module, "k"));
  return function;
}

CUresult Standin::Launch(CUfunction function, CUdeviceptr argument, unsigned threads,
                         unsigned blocks, unsigned shared_bytes) {
  void* parameter = &argument;
  return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream_, &parameter,
                        nullptr);
}

Words Standin::Transform(const std::string& body, const Words& words,
                         const std::string& declarations) {
  const CUdeviceptr address = Upload(words);
  EXPECT_OK(Launch(Compile(body, "", declarations), address, words.size()));
  return Download(address, words.size());
}

void Standin::ExpectFault(const std::string& body, unsigned threads, CUresult code,
                          const std::string& text) {
  EXPECT_OK(Launch(Compile(body), Upload(Words(threads)), threads));
  EXPECT_EQ(cuStreamSynchronize(stream_), code) << body;
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, cudaStandinLastDiagnosis());
  Restart();
}

Words Iota(size_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), 0);
  return words;
}

#include "cpu/linker.h"

#include <cmath>
#include <cstring>

#include "common/failure.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#if LLVM_VERSION_MAJOR >= 20
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#endif
#if LLVM_VERSION_MAJOR >= 21
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"
#endif

namespace tenon::plugin::cpu {
namespace {

namespace orc = llvm::orc;

[[noreturn]] void Fail(const std::string& cause) {
  throw Failure(TENON_INTERNAL, "cannot link the compiled code: " + cause);
}

void Check(llvm::Error error) {
  if (error) Fail(llvm::toString(std::move(error)));
}

// Links on the calling thread, and starts no other.
std::unique_ptr<orc::ExecutorProcessControl> ThisProcess() {
  auto process = orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>());
  Check(process.takeError());
  return std::move(*process);
}

// What LLVM calls where a CPU has no instruction for the job.
orc::SymbolMap LibraryFunctions(orc::ExecutionSession& session) {
  orc::SymbolMap symbols;
  const auto add = [&]<typename Signature>(const char* name, Signature* function) {
    symbols[session.intern(name)] = {orc::ExecutorAddr::fromPtr(function),
                                     llvm::JITSymbolFlags::Exported};
  };
  add("memcpy", &memcpy);
  add("memmove", &memmove);
  add("memset", &memset);
  add("floorf", &floorf);
  add("floor", static_cast<double (*)(double)>(&floor));
  add("roundevenf", &roundevenf);
  add("roundeven", &roundeven);
  add("truncf", &truncf);
  add("trunc", static_cast<double (*)(double)>(&trunc));
  add("fmodf", &fmodf);
  add("fmod", static_cast<double (*)(double, double)>(&fmod));
  add("fmaf", &fmaf);
  add("fma", static_cast<double (*)(double, double, double)>(&fma));
  return symbols;
}

}  // namespace

// Programs share nothing, so they load at once on any threads and leave nothing behind.
struct LinkedCode::Session {
  ~Session() { llvm::consumeError(execution.endSession()); }

  std::string reported_errors;
  orc::ExecutionSession execution{ThisProcess()};
  orc::ObjectLinkingLayer layer{execution};
  orc::JITDylib& library = execution.createBareJITDylib("program");
};

LinkedCode::LinkedCode(const std::vector<std::string>& objects)
    : session_(std::make_unique<Session>()) {
  session_->execution.setErrorReporter([session = session_.get()](llvm::Error error) {
    session->reported_errors += "; " + llvm::toString(std::move(error));
  });
  Check(session_->library.define(orc::absoluteSymbols(LibraryFunctions(session_->execution))));
  for (const std::string& object : objects) {
    Check(session_->layer.add(session_->library, llvm::MemoryBuffer::getMemBufferCopy(object)));
  }
}

LinkedCode::~LinkedCode() = default;

void* LinkedCode::AddressOf(const std::string& symbol) {
  auto found = session_->execution.lookup(
      orc::makeJITDylibSearchOrder(&session_->library, orc::JITDylibLookupFlags::MatchAllSymbols),
      session_->execution.intern(symbol));
  if (!found) Fail(llvm::toString(found.takeError()) + session_->reported_errors);
  return found->getAddress().toPtr<void*>();
}

MappedCode::MappedCode(const std::string& code) {
  using llvm::sys::Memory;
  if (code.empty()) return;
  std::error_code error;
  block_ = llvm::sys::OwningMemoryBlock(Memory::allocateMappedMemory(
      code.size(), nullptr, Memory::MF_READ | Memory::MF_WRITE, error));
  if (error)
    throw Failure(TENON_RESOURCE_EXHAUSTED, "cannot map the compiled code: " + error.message());
  std::memcpy(block_.base(), code.data(), code.size());
  error = Memory::protectMappedMemory(block_.getMemoryBlock(), Memory::MF_READ | Memory::MF_EXEC);
  if (error) Fail(error.message());
}

void* MappedCode::AddressOf(uint64_t offset) const {
  if (offset >= block_.allocatedSize()) Fail("a kernel lies outside it");
  return static_cast<char*>(block_.base()) + offset;
}

}  // namespace tenon::plugin::cpu

// What NVIDIA's libraries for claimed ops have in common. Each is opened when it is first needed,
// since they are large.
#pragma once

#include <bit>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "c_api/tenon_claims.h"
#include "gpu_cuda/context.h"

namespace tenon::plugin::cuda {

inline constexpr uint64_t kWorkspaceAlignment = 256;
// What core promises of a binding.
inline constexpr uint32_t kBindingAlignment = 16;
// The first with bf16 and tf32.
inline constexpr int kAmpere = 80;

// A claimed op that is ready to run on one device.
class Routine {
 public:
  virtual ~Routine() = default;

  virtual uint64_t workspace_bytes() const = 0;
  // `arrays` are the claim's operands and results.
  virtual void Launch(std::span<const CUdeviceptr> arrays, CUdeviceptr workspace,
                      CUstream stream) = 0;
};

// A library's state on one device. It and its routines, which it must outlive, need the context to
// be current and are not thread-safe.
class Session {
 public:
  virtual ~Session() = default;

  // Throws TENON_UNIMPLEMENTED if the library has no algorithm. The limit is a wish.
  virtual std::unique_ptr<Routine> Prepare(const TenonClaim& claim, uint64_t workspace_limit) = 0;
};

// Where a major version of a library is found.
struct Release {
  int least_driver;
  const char* package_folder;  // Under pip's `nvidia`.
  const char* file;
};

// The paths to try, in order. None if the option turns the library off.
std::vector<std::string> PathsOf(const TenonHost& host, const char* option,
                                 std::span<const Release> releases, int driver_version);

class Library {
 public:
  struct Facts {
    const char* name;
    const char* option;
    const char* package;
    const char* work;  // That it speeds up, for a warning.
    std::vector<Release> releases;
    uint64_t ops;  // Bit n is set for TenonClaimOp n.
    bool can_be_captured;
  };

  // `driver` is read when the library is opened.
  Library(Facts facts, const TenonHost& host, const std::optional<Driver>& driver)
      : facts_(std::move(facts)), host_(host), driver_(driver) {}
  virtual ~Library() = default;

  const Facts& facts() const { return facts_; }
  // Its answers depend on the devices that there are to ask it on, so those join its name.
  void AddAsker(const std::string& target) { askers_ += " on " + target; }
  // With its version. Empty if there is none.
  const std::string& name();
  // Throws a Failure if there is none. The first time, unless the user turned it off, also warns.
  void Require();

  virtual bool IsWorthOffering(const TenonClaim& claim) const = 0;
  // Throws a Failure if the library cannot take the op, as far as is known without a device.
  // Otherwise sets any terms but the scratch memory, and returns a limit for the workspace.
  virtual uint64_t Admit(int capability, const TenonClaim& claim, TenonClaimTerms& terms) const = 0;
  // After Require().
  virtual std::unique_ptr<Session> NewSession(const Context& context) const = 0;

 private:
  // Finds the functions in a handle from dlopen, and returns the version.
  virtual int64_t BindFunctions(void* library) = 0;
  void Open();

  const Facts facts_;
  const TenonHost& host_;
  const std::optional<Driver>& driver_;
  std::once_flag opened_;
  std::once_flag warned_;
  std::string askers_;
  std::string name_;
  std::string problem_;  // Of the last place that was tried.
};

// Each gives null if the plugin was built without the library's header.
std::unique_ptr<Library> NewCublasLt(const TenonHost& host, const std::optional<Driver>& driver);
std::unique_ptr<Library> NewCudnn(const TenonHost& host, const std::optional<Driver>& driver);
std::unique_ptr<Library> NewCufft(const TenonHost& host, const std::optional<Driver>& driver);
std::unique_ptr<Library> NewCusolver(const TenonHost& host, const std::optional<Driver>& driver);

// For the libraries' own code.

inline bool Has(const TenonClaim& claim, int flag) { return (claim.flags & flag) != 0; }

// Of a type that a claim may have.
int64_t BytesOf(int64_t type);

// The bytes of the largest operand of a dot or convolution, and of its result.
struct ProductBytes {
  uint64_t operand;
  uint64_t result;
};
ProductBytes BytesOfProduct(const TenonClaim& claim);

inline uint64_t AlignedForWorkspace(uint64_t bytes) {
  return (bytes + kWorkspaceAlignment - 1) & ~(kWorkspaceAlignment - 1);
}

// Throws TENON_UNIMPLEMENTED.
void DeclineUnless(bool condition, const char* reason);

// A device's address, as whichever pointer a library's function wants.
struct Pointer {
  template <typename T>
  operator T*() const {  // NOLINT(google-explicit-constructor)
    return std::bit_cast<T*>(address);
  }

  CUdeviceptr address;
};

}  // namespace tenon::plugin::cuda

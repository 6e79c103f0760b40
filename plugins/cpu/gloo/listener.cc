#include "cpu/gloo/listener.h"

#include <gloo/transport/tcp/device.h>
#include <sys/utsname.h>

#include <filesystem>
#include <fstream>

#include "common/failure.h"

namespace tenon::plugin::cpu {
namespace {

constexpr char kUnknownLoopback[] = "unknown";

std::string HostName() {
  utsname system = {};
  uname(&system);
  return system.nodename;
}

// Equal for processes that share a loopback interface. Machines may have one name, and containers
// on one machine have interfaces of their own.
std::string LoopbackIdentity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code error;
  const std::string network = std::filesystem::read_symlink("/proc/self/ns/net", error);
  return boot.empty() || error ? kUnknownLoopback : HostName() + " " + boot + " " + network;
}

std::string KeyOf(int rank) { return "loopback_of_" + std::to_string(rank); }

bool AllShare(const std::string& identity, int rank_count, gloo::rendezvous::Store& store) {
  for (int rank = 0; rank < rank_count; ++rank) {
    const std::vector<char> other = store.get(KeyOf(rank));
    if (identity != std::string_view(other.data(), other.size())) return false;
  }
  return identity != kUnknownLoopback;
}

}  // namespace

std::shared_ptr<gloo::transport::Device> Listen(const char* address, int rank, int rank_count,
                                                gloo::rendezvous::Store& store) {
  const std::string identity = LoopbackIdentity();
  store.set(KeyOf(rank), {identity.begin(), identity.end()});
  const bool is_given = address != nullptr && *address != '\0';
  const std::string chosen = is_given                                ? address
                             : AllShare(identity, rank_count, store) ? "127.0.0.1"
                                                                     : HostName();
  try {
    return gloo::transport::tcp::CreateDevice(chosen.c_str());
  } catch (const std::exception& error) {
    throw Failure(is_given ? TENON_INVALID_ARGUMENT : TENON_UNAVAILABLE,
                  "cannot listen on '" + chosen +
                      "'; set the option gloo_address (TENON_GLOO_ADDRESS) to an address of this "
                      "machine that the other processes can reach: " +
                      error.what());
  }
}

}  // namespace tenon::plugin::cpu

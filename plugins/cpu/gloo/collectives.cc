// Collectives between processes, over Gloo's TCP transport. Each device is a rank.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/common/error.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>

#include <csignal>
#include <cstring>

#include "c_api/tenon_collectives.h"
#include "common/failure.h"
#include "cpu/backend.h"
#include "cpu/gloo/listener.h"
#include "cpu/gloo/watchdog.h"
#include "cpu/memory.h"

struct TenonCommunicator {
  std::shared_ptr<gloo::Context> context;
  tenon::plugin::cpu::Watchdog watchdog{context};
};

namespace tenon::plugin::cpu {
namespace {

using Context = std::shared_ptr<gloo::Context>;

class PeerStore final : public gloo::rendezvous::Store {
 public:
  explicit PeerStore(const TenonPeers& peers) : peers_(peers) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    if (peers_.put(peers_.context, key.c_str(), data.data(), data.size()) == 0)
      throw std::runtime_error("cannot store " + key);
  }
  std::vector<char> get(const std::string& key) override {
    size_t size = 0;
    const auto* data = static_cast<const char*>(peers_.get(peers_.context, key.c_str(), &size));
    if (!data) throw std::runtime_error("cannot find " + key);
    return {data, data + size};
  }
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  const TenonPeers& peers_;
};

// Writing to a peer that has died must not end the process. The thread is one of Tenon's own, and
// Gloo's inherit its mask.
template <typename Work>
TenonError* OverNetwork(const TenonBackend& backend, const Work& work) {
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  return Guard(backend.host, [&] {
    try {
      work();
    } catch (const Failure&) {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      throw Failure(TENON_UNAVAILABLE, std::string("Gloo: ") + error.what());
    }
  });
}

TenonError* Connect(TenonBackend* backend, int32_t /*device*/, int32_t rank, int32_t rank_count,
                    const TenonPeers* peers, TenonCommunicator** communicator) {
  return OverNetwork(*backend, [&] {
    const char* address = backend->host.option(&backend->host, "gloo_address");
    const auto store = std::make_shared<PeerStore>(*peers);
    auto device = Listen(address, rank, rank_count, *store);
    auto context = std::make_shared<gloo::rendezvous::Context>(rank, rank_count);
    context->setTimeout(std::chrono::milliseconds(peers->timeout_ms));
    try {
#ifdef GLOO_SHARED_STORE  // Gloo keeps the store, but only a lazy device would use it later.
      context->connectFullMesh(store, device);
#else
      context->connectFullMesh(*store, device);
#endif
    } catch (const gloo::IoException& error) {
      throw Failure(TENON_UNAVAILABLE,
                    std::string("cannot connect; each process's option gloo_address "
                                "(TENON_GLOO_ADDRESS) must be one that the others can reach: ") +
                        error.what());
    }
    *communicator = new TenonCommunicator{std::move(context)};
  });
}

void Disconnect(TenonBackend* /*backend*/, TenonCommunicator* communicator) { delete communicator; }

// Gloo needs only the size of the elements.
template <typename Element>
void AllReduceAs(const Context& context, const TenonCollective& op) {
  gloo::AllreduceOptions options(context);
  options.setInput(reinterpret_cast<Element*>(AddressOf(op.source)), op.element_count);
  options.setOutput(reinterpret_cast<Element*>(AddressOf(op.destination)), op.element_count);
  options.setReduceFunction([&](void* result, const void* a, const void* b, size_t count) {
    op.reduce(&op, result, a, b, count);
  });
  gloo::allreduce(options);
}

void AllReduce(const Context& context, const TenonCollective& op) {
  switch (op.destination.size / op.element_count) {
    case 1:
      return AllReduceAs<uint8_t>(context, op);
    case 2:
      return AllReduceAs<uint16_t>(context, op);
    case 4:
      return AllReduceAs<uint32_t>(context, op);
    default:
      return AllReduceAs<uint64_t>(context, op);
  }
}

void AllToAll(const Context& context, const TenonBinding& source, std::byte* destination) {
  gloo::AlltoallOptions options(context);
  options.setInput(AddressOf(source), source.size);
  options.setOutput(destination, source.size);
  gloo::alltoall(options);
}

void ReduceScatter(const Context& context, const TenonCollective& op) {
  std::vector<std::byte> rows(op.source.size);
  AllToAll(context, op.source, rows.data());
  std::byte* result = AddressOf(op.destination);
  std::memcpy(result, rows.data(), op.destination.size);
  for (int rank = 1; rank < context->size; ++rank) {
    op.reduce(&op, result, result, &rows[rank * op.destination.size], op.element_count);
  }
}

void AllGather(const Context& context, const TenonCollective& op) {
  gloo::AllgatherOptions options(context);
  options.setInput(AddressOf(op.source), op.source.size);
  options.setOutput(AddressOf(op.destination), op.destination.size);
  gloo::allgather(options);
}

void Broadcast(const Context& context, const TenonCollective& op) {
  if (context->rank == 0)
    std::memcpy(AddressOf(op.destination), AddressOf(op.source), op.source.size);
  gloo::BroadcastOptions options(context);
  options.setRoot(0);
  options.setOutput(AddressOf(op.destination), op.destination.size);
  gloo::broadcast(options);
}

void Permute(const Context& context, const TenonCollective& op) {
  if (op.send_to == context->rank) {
    std::memcpy(AddressOf(op.destination), AddressOf(op.source), op.source.size);
    return;
  }
  constexpr uint64_t kSlot = uint64_t{0x40} << 56;  // Gloo's own begin with smaller bytes.
  const auto out = context->createUnboundBuffer(AddressOf(op.source), op.source.size);
  const auto in = context->createUnboundBuffer(AddressOf(op.destination), op.destination.size);
  if (op.send_to >= 0) out->send(op.send_to, kSlot);
  if (op.receive_from >= 0) in->recv(op.receive_from, kSlot);
  if (op.receive_from >= 0) in->waitRecv();
  if (op.send_to >= 0) out->waitSend();
}

// A rank that fails disconnects, which ends the others' waits.
TenonError* Run(TenonBackend* backend, TenonCommunicator* communicator, const TenonCollective* op,
                const TenonPeers* peers) {
  const Context& context = communicator->context;
  const Watchdog::Watch watch(communicator->watchdog, *peers);
  return OverNetwork(*backend, [&] {
    switch (op->kind) {
      case TENON_COLLECTIVE_ALL_REDUCE:
        return AllReduce(context, *op);
      case TENON_COLLECTIVE_REDUCE_SCATTER:
        return ReduceScatter(context, *op);
      case TENON_COLLECTIVE_ALL_GATHER:
        return AllGather(context, *op);
      case TENON_COLLECTIVE_ALL_TO_ALL:
        return AllToAll(context, op->source, AddressOf(op->destination));
      case TENON_COLLECTIVE_BROADCAST:
        return Broadcast(context, *op);
      default:
        return Permute(context, *op);
    }
  });
}

}  // namespace
}  // namespace tenon::plugin::cpu

extern "C" TENON_EXPORT const TenonCollectivesExtension tenon_gloo_collectives = {
    sizeof(TenonCollectivesExtension), /*reduced_types=*/UINT64_MAX, tenon::plugin::cpu::Connect,
    tenon::plugin::cpu::Run, tenon::plugin::cpu::Disconnect};

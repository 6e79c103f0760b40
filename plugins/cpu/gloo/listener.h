// Where a rank listens for the others of its group.
#pragma once

#include <gloo/rendezvous/store.h>
#include <gloo/transport/device.h>

#include <memory>

namespace tenon::plugin::cpu {

// Listens on `address`. If that is null: on loopback when that reaches every rank, and otherwise on
// the address of the host's name. Every rank of the group must call it.
std::shared_ptr<gloo::transport::Device> Listen(const char* address, int rank, int rank_count,
                                                gloo::rendezvous::Store& store);

}  // namespace tenon::plugin::cpu

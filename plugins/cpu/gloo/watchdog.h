// Gloo's waits take no notice of a run that has failed or been cancelled. This ends them.
#pragma once

#include <gloo/context.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "c_api/tenon_collectives.h"

namespace tenon::plugin::cpu {

class Watchdog {
 public:
  explicit Watchdog(std::shared_ptr<gloo::Context> context);

  // While this lives, the context's connections are broken once `peers` says to stop.
  class Watch {
   public:
    Watch(Watchdog& watchdog, const TenonPeers& peers);
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

   private:
    Watchdog& watchdog_;
  };

 private:
  void Serve(const std::stop_token& stop);

  const std::shared_ptr<gloo::Context> context_;
  std::mutex mutex_;
  std::condition_variable_any has_news_;
  const TenonPeers* peers_ = nullptr;
  bool is_asleep_ = false;
  std::jthread thread_;
};

}  // namespace tenon::plugin::cpu

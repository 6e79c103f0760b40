#include "host_transfer.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "error.h"
#include "interrupts.h"
#include "shape.h"

namespace tenon::pjrt {
namespace {

using Clock = std::chrono::steady_clock;

// The callback may be waiting for what its caller does next.
constexpr std::chrono::seconds kLongestWaitForCallbacks{3};
constexpr int32_t kMillisecondsBetweenLooks = 50;

std::atomic<uint64_t> calls_begun = 0;
std::atomic<uint64_t> calls_ended = 0;

template <typename Callback>
const Callback& OnChannel(const std::vector<Callback>& callbacks, int64_t channel) {
  const auto found = std::ranges::find(callbacks, channel, &Callback::channel);
  if (found != callbacks.end()) return *found;
  throw Error(TENON_NOT_FOUND, "no host callback serves channel " + std::to_string(channel));
}

// The callback gets a copy, since it may keep the chunk until its other operands have arrived.
void Send(const RunContext& run, int64_t channel, char* data, int64_t size) {
  const Sender& sender = OnChannel(run.senders, channel);
  char* copy = new char[size];
  std::copy_n(data, size, copy);
  Chunk chunk = {copy, static_cast<size_t>(size),
                 [](void* held, void*) { delete[] static_cast<char*>(held); }};
  MakeError make_error = NewError;
  const std::unique_ptr<Error> error(sender.call(&chunk, &make_error, size, true, sender.context));
  if (error != nullptr) throw *error;
}

void Receive(const RunContext& run, int64_t channel, char* data, int64_t size) {
  const Receiver& receiver = OnChannel(run.receivers, channel);
  const auto inbox = std::make_shared<Inbox>(data, size);
  receiver.call(new Stream{inbox}, receiver.context);
  if (size > 0) inbox->closed.Wait();
  const std::lock_guard lock(inbox->mutex);
  if (inbox->filled == size) return;
  throw Error(TENON_DATA_LOSS, "the host callback of channel " + std::to_string(channel) +
                                   " gave " + std::to_string(inbox->filled) + " of " +
                                   std::to_string(size) + " bytes");
}

template <auto kTransfer>
TenonError* Serve(void* context, int64_t channel, const TenonShape* shapes, void* const* data,
                  size_t count) try {
  const CountedCallback counted;
  for (size_t i = 0; i < count; ++i) {
    kTransfer(*static_cast<RunContext*>(context), channel, static_cast<char*>(data[i]),
              static_cast<int64_t>(BytesOf(shapes[i])));
  }
  return nullptr;
} catch (...) {
  return ToTenonError(CurrentError());
}

Error* Append(Inbox& inbox, const Chunk& chunk) {
  std::unique_lock lock(inbox.mutex);
  if (chunk.size > inbox.size - inbox.filled) {
    return new Error(TENON_INVALID_ARGUMENT, "the chunk overruns the array that is being received");
  }
  std::copy_n(static_cast<const char*>(chunk.data), chunk.size, inbox.data + inbox.filled);
  inbox.filled += chunk.size;
  if (inbox.filled == inbox.size) inbox.closed.Raise();
  return nullptr;
}

}  // namespace

void AttachChannels(const ExecuteOptions& given, size_t device, RunContext& run,
                    TenonExecuteOptions& options) {
  if (given.sender_count > 0)
    run.senders.assign(given.senders[device], given.senders[device] + given.sender_count);
  if (given.receiver_count > 0)
    run.receivers.assign(given.receivers[device], given.receivers[device] + given.receiver_count);
  options.send = Serve<Send>;
  options.receive = Serve<Receive>;
}

CountedCallback::CountedCallback() { ++calls_begun; }
CountedCallback::~CountedCallback() { ++calls_ended; }

void WaitForCallbacks(const std::vector<SharedEvent>& run) {
  // A callback that has outlasted two calls of this thread is surely waiting for the thread.
  thread_local uint64_t ended_when_given_up = 0;
  thread_local int times_given_up = 0;
  const uint64_t ended_before = calls_ended;
  if (ended_before != ended_when_given_up) times_given_up = 0;
  if (times_given_up >= 2) return;
  const uint32_t interrupts = InterruptCount();
  Clock::time_point quiet_until = Clock::now();
  for (const SharedEvent& done : run) {
    while (!tenon_event_wait_for(done.get(), kMillisecondsBetweenLooks)) {
      if (InterruptCount() != interrupts) return;
      if (calls_begun == ended_before) quiet_until = Clock::now();
      if (Clock::now() - quiet_until <= kLongestWaitForCallbacks) continue;
      ended_when_given_up = calls_ended;
      times_given_up = ended_when_given_up == ended_before ? times_given_up + 1 : 1;
      return;
    }
  }
}

void AddChunk(AddChunkArguments& call) {
  const Chunk& chunk = *call.chunk;
  call.done = FinishedEvent(Append(*call.stream->inbox, chunk));
  if (chunk.release != nullptr) chunk.release(chunk.data, chunk.context);
}

int64_t BytesReceived(Stream& stream) {
  const std::lock_guard lock(stream.inbox->mutex);
  return stream.inbox->filled;
}

}  // namespace tenon::pjrt

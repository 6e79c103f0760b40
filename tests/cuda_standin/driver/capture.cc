// Stream capture and the calls that it forbids.
#include <algorithm>
#include <thread>
#include <utility>

#include "driver/state.h"

namespace cuda_standin {

struct Capture {
  CUstreamCaptureMode mode;
  CUgraph graph;
  std::vector<std::shared_ptr<Stream>> streams;  // The origin first; empty once it has ended.
  std::thread::id thread = std::this_thread::get_id();
  bool invalidated = false;
};

namespace {

struct Captures : std::set<std::shared_ptr<Capture>> {};

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

[[noreturn]] void Invalidate(Capture& capture, CUresult code, const char* message) {
  capture.invalidated = true;
  throw Error{code, message};
}

void RequireValid(const Capture& capture) {
  Require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

// Whether the origin stream comes after every node.
bool IsJoined(const Graph& graph, const Stream& origin) {
  std::vector<bool> has_successor(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (!has_successor[i] && std::ranges::count(origin.capture_frontier, node.handle) == 0)
      return false;
    for (const size_t dependency : node.dependencies) has_successor[dependency] = true;
  }
  return true;
}

CUstreamCaptureStatus StatusOf(const Stream& stream) {
  if (!stream.capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

}  // namespace

void CaptureCommand(Stream& stream, Command command) {
  RequireValid(*stream.capture);
  const auto graph = Global<Graphs>().Get(stream.capture->graph);
  stream.capture_frontier = {graph->Add(std::move(command), stream.capture_frontier)};
}

void CaptureWait(const std::shared_ptr<Stream>& stream, const Event& event) {
  if (!event.capture) {
    if (!event.milliseconds) return;
    Invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
               "a capturing stream waits for an event from outside the capture");
  }
  Require(!event.capture->streams.empty(), CUDA_ERROR_INVALID_VALUE,
          "the event was recorded in a capture that has ended");
  RequireValid(*event.capture);
  if (stream == stream->context->legacy_stream) {
    Invalidate(*event.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the legacy stream cannot join a capture");
  }
  if (!stream->capture) {
    stream->capture = event.capture;
    event.capture->streams.push_back(stream);
  } else if (stream->capture != event.capture) {
    Invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures would merge");
  }
  for (CUgraphNode node : event.capture_frontier) {
    if (std::ranges::count(stream->capture_frontier, node) == 0)
      stream->capture_frontier.push_back(node);
  }
}

void RequireNotCapturing(const Stream& stream) {
  if (!stream.capture) return;
  Invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
             "not supported while the stream is capturing");
}

void RequireNotCaptured(const Event& event) {
  if (!event.capture) return;
  Invalidate(*event.capture, CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture");
}

void RequireNoImplicitDependency(const Stream& blocking_stream) {
  if (!blocking_stream.capture) return;
  Invalidate(*blocking_stream.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
             "the legacy stream would depend on a blocking stream that is capturing");
}

void RequireSafeDuringCapture() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const auto& capture : Global<Captures>()) {
    const bool forbids = capture->thread == std::this_thread::get_id()
                             ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (forbids) {
      Invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "the mode of a capture under way forbids this call");
    }
  }
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return Call(__func__, [&] {
    const auto stream = StreamOf(handle);
    RequireValue(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "unknown mode");
    Require(stream != stream->context->legacy_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the legacy stream cannot capture");
    Require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    CUgraph graph = Global<Graphs>().Add(std::make_shared<Graph>());
    stream->capture = std::make_shared<Capture>(Capture{mode, graph, {stream}});
    Global<Captures>().insert(stream->capture);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return Call(__func__, [&] {
    Deref(graph) = nullptr;
    const auto origin = StreamOf(handle);
    const auto capture = origin->capture;
    Require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (capture->streams[0] != origin) {
      Invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                 "the capture began in another stream");
    }
    Require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                capture->thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread");
    const bool joined = IsJoined(*Global<Graphs>().Get(capture->graph), *origin);
    for (const auto& stream : std::exchange(capture->streams, {})) {
      stream->capture = nullptr;
      stream->capture_frontier.clear();
    }
    Global<Captures>().erase(capture);
    if (capture->invalidated || !joined) Global<Graphs>().Remove(capture->graph);
    RequireValid(*capture);
    Require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream has not rejoined the origin");
    *graph = capture->graph;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return Call(__func__, [&] { Deref(status) = StatusOf(*StreamOf(stream)); });
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode** dependencies,
                                const CUgraphEdgeData** edge_data, size_t* count) {
  return Call(__func__, [&] {
    const auto stream = StreamOf(handle);
    Deref(status) = StatusOf(*stream);
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    if (id != nullptr) *id = reinterpret_cast<uintptr_t>(stream->capture->graph);
    if (graph != nullptr) *graph = stream->capture->graph;
    if (dependencies != nullptr) *dependencies = stream->capture_frontier.data();
    if (edge_data != nullptr) *edge_data = nullptr;
    if (count != nullptr) *count = stream->capture_frontier.size();
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Call(__func__, [&] {
    RequireValue(Deref(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED, "unknown mode");
    std::swap(*mode, thread_mode);
  });
}

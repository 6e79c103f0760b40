#include "xspace.h"

#include <algorithm>
#include <bit>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <string_view>
#include <vector>

namespace tenon::pjrt {
namespace {

using protozero::pbf_writer;

// Field numbers, by message.
enum : uint32_t { kSpacePlane = 1 };
enum : uint32_t { kPlaneName = 2, kPlaneLine = 3, kPlaneEventName = 4, kPlaneStatName = 5 };
enum : uint32_t { kLineId = 1, kLineName = 2, kLineStartNs = 3, kLineEvent = 4 };
enum : uint32_t { kEventNameId = 1, kEventOffsetPs = 2, kEventDurationPs = 3, kEventStat = 4 };
enum : uint32_t { kStatNameId = 1, kStatTextId = 7 };
enum : uint32_t { kEntryKey = 1, kEntryValue = 2 };
enum : uint32_t { kNameId = 1, kNameText = 2 };

// Where the framework has its own events, and XLA those of its CPU backend.
constexpr const char* kHostPlane = "/host:CPU";
// Lines of one id would merge. The framework uses threads' ids, which Linux keeps below 2^22.
constexpr int64_t kFirstLineId = 1 << 30;
constexpr int64_t kPicosecondsPerNanosecond = 1000;

// Of the character that `text` begins with, or 0 if that is not UTF-8.
size_t CharacterSize(std::string_view text) {
  constexpr char32_t kLeastOfSize[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<uint8_t>(text[0]);
  const size_t size = std::countl_one(first);
  if (size == 0) return 1;
  if (size == 1 || size > std::min<size_t>(4, text.size())) return 0;
  char32_t code = first & (0x7F >> size);
  for (const uint8_t byte : text.substr(1, size - 1)) {
    if (std::countl_one(byte) != 1) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kLeastOfSize[size] && code <= 0x10FFFF && !is_surrogate ? size : 0;
}

// One string that is not UTF-8 would make a reader refuse the whole message.
std::string AsUtf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const size_t size = CharacterSize(text);
    valid += size > 0 ? text.substr(0, size) : "\uFFFD";
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return valid;
}

// Texts that events refer to by number.
class Names {
 public:
  int64_t IdOf(std::string_view text) {
    return ids_.try_emplace(AsUtf8(text), ids_.size() + 1).first->second;
  }

  void Write(pbf_writer& plane, uint32_t field) const {
    for (const auto& [text, id] : ids_) {
      pbf_writer entry(plane, field);
      entry.add_int64(kEntryKey, id);
      pbf_writer name(entry, kEntryValue);
      name.add_int64(kNameId, id);
      name.add_string(kNameText, text);
    }
  }

 private:
  std::map<std::string, int64_t> ids_;
};

// "dot_general, tanh in jit(step)/encoder". A narrow span shows only the beginning.
std::string TitleOf(const TenonTraceLabel& label) {
  const std::string work = *label.ops != '\0' ? label.ops : label.name;
  if (*label.scope != '\0') return work + " in " + label.scope;
  return work.empty() ? "program" : work;
}

std::string SourceOf(const TenonTraceLabel& label) {
  std::string source;
  for (const char* line : std::span(label.lines, label.line_count))
    source.append(source.empty() ? "" : "\n").append(line);
  return source;
}

const char* KindOf(const TenonTraceLabel& label) {
  constexpr const char* kKinds[] = {"kernel",   "copy",       "library call", "custom call",
                                    "callback", "collective", "run"};
  return label.kind < std::ssize(kKinds) ? kKinds[label.kind] : "";
}

class PlaneWriter {
 public:
  explicit PlaneWriter(const TenonTrace& trace)
      : trace_(trace), spans_by_track_(trace.track_count) {
    for (const TenonTraceLabel* label : std::span(trace.labels, trace.label_count))
      captions_.push_back(CaptionOf(*label));
    for (const TenonTraceSpan& span : std::span(trace.spans, trace.span_count))
      spans_by_track_[span.track].push_back(&span);
  }

  void Write(pbf_writer plane) {
    plane.add_string(kPlaneName, kHostPlane);
    for (size_t track = 0; track < trace_.track_count; ++track) {
      if (!spans_by_track_[track].empty()) WriteTrack({plane, kPlaneLine}, track);
    }
    if (trace_.dropped_count > 0 && trace_.span_count > 0) WriteWarning({plane, kPlaneLine});
    event_names_.Write(plane, kPlaneEventName);
    stat_texts_.Write(plane, kPlaneStatName);
  }

 private:
  // What the events of one label share.
  struct Caption {
    int64_t title = 0;
    std::vector<std::pair<int64_t, int64_t>> stats = {};  // The ids of a name and its value.
  };

  Caption CaptionOf(const TenonTraceLabel& label) {
    Caption caption = {event_names_.IdOf(TitleOf(label))};
    const auto add = [&](const char* name, std::string_view text) {
      if (!text.empty()) caption.stats.emplace_back(stat_texts_.IdOf(name), stat_texts_.IdOf(text));
    };
    add("kind", KindOf(label));
    add("program", label.program);
    if (label.kind == TENON_WORK_KERNEL) add("kernel", label.name);
    add("source", SourceOf(label));
    return caption;
  }

  void WriteTrack(pbf_writer line, size_t track) {
    const auto& [plugin, device, thread] = trace_.tracks[track];
    const int64_t start_ns = spans_by_track_[track].front()->start_ns;
    WriteHead(
        line, track,
        "Tenon " + AsUtf8(plugin) + ":" + std::to_string(device) + "/" + std::to_string(thread),
        start_ns);
    for (const TenonTraceSpan* span : spans_by_track_[track])
      WriteEvent({line, kLineEvent}, captions_[span->label], span->start_ns - start_ns,
                 span->duration_ns);
  }

  // Frameworks take only a plugin's planes, and drop the message's own warnings.
  void WriteWarning(pbf_writer line) {
    WriteHead(line, trace_.track_count, "Tenon", trace_.spans[trace_.span_count - 1].start_ns);
    const std::string warning =
        "the trace is full: " + std::to_string(trace_.dropped_count) + " later spans are left out";
    WriteEvent({line, kLineEvent}, {event_names_.IdOf(warning)}, 0, 0);
  }

  static void WriteHead(pbf_writer& line, size_t number, const std::string& name,
                        int64_t start_ns) {
    line.add_int64(kLineId, kFirstLineId + static_cast<int64_t>(number));
    line.add_string(kLineName, name);
    line.add_int64(kLineStartNs, start_ns);
  }

  static void WriteEvent(pbf_writer event, const Caption& caption, int64_t offset_ns,
                         int64_t duration_ns) {
    event.add_int64(kEventNameId, caption.title);
    event.add_int64(kEventOffsetPs, offset_ns * kPicosecondsPerNanosecond);
    event.add_int64(kEventDurationPs, duration_ns * kPicosecondsPerNanosecond);
    for (const auto& [name, value] : caption.stats) {
      pbf_writer stat(event, kEventStat);
      stat.add_int64(kStatNameId, name);
      stat.add_int64(kStatTextId, value);
    }
  }

  const TenonTrace& trace_;
  std::vector<std::vector<const TenonTraceSpan*>> spans_by_track_;
  Names event_names_;
  Names stat_texts_;
  std::vector<Caption> captions_;  // By label.
};

}  // namespace

std::string AsXSpace(const TenonTrace& trace) {
  std::string bytes;
  pbf_writer space(bytes);
  if (trace.span_count > 0) PlaneWriter(trace).Write({space, kSpacePlane});
  return bytes;
}

}  // namespace tenon::pjrt

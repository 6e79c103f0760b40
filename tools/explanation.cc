#include "explanation.h"

#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "format.h"

namespace tenon::tools {
namespace {

using Kernel = Explanation::Kernel;

constexpr size_t kListedHolders = 10;

// "model.py:3,4 layers.py:10", without the folders.
std::string Condensed(const std::vector<std::string>& lines) {
  std::map<std::string, std::vector<std::string>> by_file;
  for (const std::string& line : lines) {
    const std::string name = line.substr(line.rfind('/') + 1);
    const size_t colon = std::min(name.rfind(':'), name.size());
    by_file[name.substr(0, colon)].push_back(name.substr(std::min(colon + 1, name.size())));
  }
  std::vector<std::string> parts;
  for (auto& [file, numbers] : by_file) {
    constexpr size_t kListedLines = 8;
    std::ranges::sort(numbers, {}, [](const std::string& n) { return std::pair(n.size(), n); });
    if (numbers.size() > kListedLines) {
      numbers.erase(numbers.begin() + kListedLines - 2, numbers.end() - 1);
      numbers.insert(numbers.end() - 1, "...");
    }
    parts.push_back(numbers.back().empty() ? file : file + ":" + absl::StrJoin(numbers, ","));
  }
  return absl::StrJoin(parts, " ");
}

// Right-aligns the first `figures` columns. Names from the program cannot steer the terminal.
std::string Aligned(const std::vector<Row>& table, size_t figures) {
  std::vector<int> widths(table[0].size());
  for (const Row& row : table) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
  }
  std::string text;
  for (const Row& row : table) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      absl::StrAppendFormat(&line, "  %*s", i < figures ? widths[i] : -widths[i], row[i]);
    std::ranges::replace_if(line, absl::ascii_iscntrl, '?');
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

ptrdiff_t ColumnOf(const std::vector<Row>& table, const char* heading) {
  return std::ranges::find(table[0], heading) - table[0].begin();
}

void RemoveColumn(std::vector<Row>& table, const char* heading) {
  const ptrdiff_t column = ColumnOf(table, heading);
  for (Row& row : table) row.erase(row.begin() + column);
}

std::string Dump(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

Kernel Explanation::Total() const {
  Kernel total;
  for (const Kernel& kernel : kernels) {
    total.calls += kernel.calls;
    total.flops += kernel.flops;
    total.bytes += kernel.bytes;
    total.compute_seconds += kernel.estimate();  // Kernels do not overlap.
    total.measured_seconds += kernel.measured_seconds;
  }
  return total;
}

std::vector<size_t> Explanation::LongestFirst() const {
  std::vector<size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return SecondsOf(kernels[i]); });
  return order;
}

std::string FormatCount(double count) {
  const char* unit = "";
  for (const char* larger : {" k", " M", " G", " T", " P"}) {
    if (count < 999.5) break;
    count /= 1000;
    unit = larger;
  }
  return absl::StrFormat("%.3g%s", count, unit);
}

std::string DeviceLine(const Explanation& explanation) {
  return absl::StrFormat("%s, nominally %g GFLOP/s and %g GB/s", explanation.device,
                         explanation.flops_per_second / 1e9, explanation.bytes_per_second / 1e9);
}

std::vector<Row> KernelTable(const Explanation& explanation) {
  const std::vector<Kernel>& kernels = explanation.kernels;
  std::vector<Row> table = {{"#", "calls", "operations", "bytes", "estimate", "measured", "bound",
                             "kernel", "source", "scope", "strategy"}};
  const auto add = [&](const std::string& number, const Kernel& kernel, const char* bound) {
    table.push_back({number, absl::StrFormat("%.0f", kernel.calls), FormatCount(kernel.flops),
                     FormatCount(kernel.bytes), FormatSeconds(kernel.estimate()),
                     FormatSeconds(kernel.measured_seconds), bound, kernel.name,
                     Condensed(kernel.lines), kernel.scope, kernel.strategies});
  };
  std::vector<size_t> order = explanation.LongestFirst();
  if (!explanation.is_measured) std::ranges::sort(order);
  for (const size_t i : order)
    add(std::to_string(i), kernels[i], kernels[i].is_callback() ? "host" : kernels[i].bound());
  add("all", explanation.Total(), "");
  if (!explanation.is_measured) RemoveColumn(table, "measured");
  const auto is_empty = [](const std::string& text) { return text.empty(); };
  if (std::ranges::all_of(kernels, is_empty, &Kernel::scope)) RemoveColumn(table, "scope");
  if (std::ranges::all_of(kernels, is_empty, &Kernel::strategies)) RemoveColumn(table, "strategy");
  return table;
}

size_t FigureCount(const std::vector<Row>& kernel_table) { return ColumnOf(kernel_table, "bound"); }

std::string Caveat(const Explanation& explanation) {
  const auto called_back = [](const Kernel& kernel) {
    return kernel.is_callback() && kernel.calls > 0;
  };
  if (!explanation.is_measured || std::ranges::none_of(explanation.kernels, called_back)) return "";
  return "The host's own functions did not run: each took only the time of a copy.\n";
}

std::vector<Row> HolderTable(const Explanation& explanation) {
  std::vector<Row> table = {{"size", "held by", "shape"}};
  const std::span holders(explanation.holders);
  const size_t listed = std::min(holders.size(), kListedHolders);
  for (const Explanation::Holder& holder : holders.first(listed))
    table.push_back({FormatBytes(holder.bytes), holder.what, holder.shape});
  uint64_t rest = 0;
  for (const Explanation::Holder& holder : holders.subspan(listed)) rest += holder.bytes;
  if (rest > 0)
    table.push_back({FormatBytes(rest), absl::StrCat(holders.size() - listed, " more"), ""});
  return table;
}

std::string AsText(const Explanation& explanation) {
  const std::vector<Row> kernels = KernelTable(explanation);
  return absl::StrCat(explanation.program, " on ", DeviceLine(explanation), "\n\n",
                      Aligned(kernels, FigureCount(kernels)), Caveat(explanation),
                      "\npeak memory: ", FormatBytes(explanation.peak_bytes), "\n",
                      Aligned(HolderTable(explanation), 1));
}

std::string AsJson(const Explanation& explanation) {
  nlohmann::json kernels = nlohmann::json::array();
  for (const Kernel& kernel : explanation.kernels) {
    kernels.push_back({{"name", kernel.name},
                       {"ops", kernel.ops},
                       {"scope", kernel.scope},
                       {"strategies", kernel.strategies},
                       {"results", kernel.results},
                       {"lines", kernel.lines},
                       {"inputs", kernel.inputs},
                       {"calls", kernel.calls},
                       {"flops", kernel.flops},
                       {"bytes", kernel.bytes},
                       {"bound", kernel.bound()},
                       {"estimated_seconds", kernel.estimate()}});
    if (explanation.is_measured) kernels.back()["measured_seconds"] = kernel.measured_seconds;
  }
  nlohmann::json holders = nlohmann::json::array();
  for (const Explanation::Holder& holder : explanation.holders)
    holders.push_back({{"what", holder.what}, {"shape", holder.shape}, {"bytes", holder.bytes}});
  return Dump({{"program", explanation.program},
               {"device", explanation.device},
               {"flops_per_second", explanation.flops_per_second},
               {"bytes_per_second", explanation.bytes_per_second},
               {"kernels", kernels},
               {"peak_bytes", explanation.peak_bytes},
               {"temporary_bytes", explanation.temporary_bytes},
               {"holders", holders}}) +
         "\n";
}

std::string AsTrace(const Explanation& explanation) {
  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)" +
                     Dump({{"ph", "M"},
                           {"pid", 1},
                           {"tid", 1},
                           {"name", "thread_name"},
                           {"args", {{"name", explanation.device}}}});
  std::vector<std::string> sources;
  for (const Kernel& kernel : explanation.kernels) sources.push_back(Condensed(kernel.lines));
  for (const TenonSpan& span : explanation.spans) {
    const Kernel& kernel = explanation.kernels[span.kernel];
    text += ",\n" + Dump({{"ph", "X"},
                          {"pid", 1},
                          {"tid", 1},
                          {"name", kernel.name},
                          {"ts", 1e6 * span.start},
                          {"dur", 1e6 * span.seconds},
                          {"args",
                           {{"kernel", span.kernel},
                            {"ops", kernel.ops},
                            {"scope", kernel.scope},
                            {"source", sources[span.kernel]}}}});
  }
  return text + "]}\n";
}

}  // namespace tenon::tools

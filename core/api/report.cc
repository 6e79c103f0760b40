#include <deque>

#include "c_api/tenon_report.h"
#include "core/api/handles.h"
#include "core/api/part_texts.h"
#include "core/plan/explanation.h"

namespace tenon {
namespace {

static_assert(static_cast<int>(Slot::Space::kParameter) == TENON_HOLDER_ARGUMENT &&
              static_cast<int>(Slot::Space::kResult) == TENON_HOLDER_RESULT &&
              static_cast<int>(Slot::Space::kConstants) == TENON_HOLDER_CONSTANT &&
              static_cast<int>(Slot::Space::kArena) == TENON_HOLDER_TEMPORARY);

// Owns all that its base points to.
class Report : public TenonReport {
 public:
  explicit Report(const TenonExecutable& handle)
      : TenonReport{sizeof(TenonReport)},
        explanation_(handle.any().plan().explanation),
        sources_(handle.sources) {
    const TenonExecutableInfo& info = handle.info;
    flops_per_second = explanation_->flops_per_second;
    bytes_per_second = explanation_->bytes_per_second;
    peak_bytes = info.argument_bytes + info.result_bytes - info.aliased_bytes +
                 info.constant_bytes + info.temporary_bytes;
    for (const Explanation::Kernel& kernel : explanation_->kernels) AddKernel(kernel);
    for (const Explanation::Holder& holder : explanation_->holders) AddHolder(holder);
    if (const auto times = handle.any().profile().latest()) AddTimes(*times);
    kernels = kernel_pointers_.data();
    kernel_count = kernel_pointers_.size();
    holders = holder_pointers_.data();
    holder_count = holder_pointers_.size();
    spans = spans_.data();
    span_count = spans_.size();
  }

 private:
  void AddKernel(const Explanation::Kernel& kernel) {
    const auto part = static_cast<int32_t>(kernels_.size());
    const Label& label = sources_->labels()[part];
    const PartTexts& texts = texts_.emplace_back(*sources_, part);
    const double flops = kernel.calls * kernel.cost.flops;
    const double bytes = kernel.calls * kernel.cost.bytes;
    kernels_.push_back({.struct_size = sizeof(TenonKernelReport),
                        .name = label.name.c_str(),
                        .ops = label.ops.c_str(),
                        .results = kernel.results.c_str(),
                        .lines = texts.lines().data(),
                        .line_count = texts.lines().size(),
                        .inputs = kernel.inputs.data(),
                        .input_count = kernel.inputs.size(),
                        .calls = kernel.calls,
                        .flops = flops,
                        .bytes = bytes,
                        .compute_seconds = flops / (flops_per_second * kernel.peak_share),
                        .memory_seconds = bytes / bytes_per_second,
                        .kind = label.kind,
                        .scope = texts.scope(),
                        .strategies = kernel.strategies.c_str()});
    kernel_pointers_.push_back(&kernels_.back());
  }

  void AddHolder(const Explanation::Holder& holder) {
    const Slot::Space space = holder.slot.space;
    const bool is_port = space == Slot::Space::kParameter || space == Slot::Space::kResult;
    holders_.push_back({sizeof(TenonHolder), static_cast<int32_t>(space),
                        is_port ? holder.slot.index : holder.writer, ViewOf(holder.shape),
                        static_cast<uint64_t>(holder.slot.size)});
    holder_pointers_.push_back(&holders_.back());
  }

  void AddTimes(const RunTimes& times) {
    for (size_t i = 0; i < times.totals.size(); ++i) {
      kernels_[i].measured_calls = times.totals[i].calls;
      kernels_[i].measured_seconds = times.totals[i].seconds;
    }
    for (const RunTimes::Span& span : times.spans)
      spans_.push_back({span.part, span.start, span.seconds});
  }

  const std::shared_ptr<const Explanation> explanation_;
  const std::shared_ptr<const SourceMap> sources_;
  std::deque<PartTexts> texts_;
  std::deque<TenonKernelReport> kernels_;
  std::deque<TenonHolder> holders_;
  std::vector<const TenonKernelReport*> kernel_pointers_;
  std::vector<const TenonHolder*> holder_pointers_;
  std::vector<TenonSpan> spans_;
};

}  // namespace
}  // namespace tenon

using namespace tenon;

TenonError* tenon_report_create(const TenonExecutable* executable, const TenonReport** report) {
  return Guard([&] {
    TENON_REQUIRE_POINTER(executable);
    TENON_REQUIRE_POINTER(report);
    if (executable->any().plan().explanation == nullptr)
      return absl::FailedPreconditionError("the executable was not compiled with `explain`");
    *report = new Report(*executable);
    return absl::OkStatus();
  });
}

void tenon_report_destroy(const TenonReport* report) { delete static_cast<const Report*>(report); }

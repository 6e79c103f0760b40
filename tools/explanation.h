// What `tenon explain` has found, and the forms in which it writes that.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "c_api/tenon_report.h"

namespace tenon::tools {

struct Explanation {
  // The figures are for all of a kernel's calls in one run.
  struct Kernel {
    int64_t kind = TENON_WORK_KERNEL;
    std::string name;
    std::string ops;
    std::string scope;
    std::string strategies;
    std::string results;
    std::vector<std::string> lines;
    std::vector<int32_t> inputs;
    double calls = 0;
    double flops = 0;
    double bytes = 0;
    double compute_seconds = 0;
    double memory_seconds = 0;
    double measured_seconds = 0;

    double estimate() const { return std::max(compute_seconds, memory_seconds); }
    const char* bound() const { return compute_seconds > memory_seconds ? "compute" : "memory"; }
    bool is_callback() const {
      return kind == TENON_WORK_CALLBACK || kind == TENON_WORK_CUSTOM_CALL;
    }
  };
  struct Holder {
    std::string what;  // "argument 0 (x)"
    std::string shape;
    uint64_t bytes = 0;
  };

  // The best figure that there is of the kernel's time.
  double SecondsOf(const Kernel& kernel) const {
    return is_measured ? kernel.measured_seconds : kernel.estimate();
  }
  Kernel Total() const;
  std::vector<size_t> LongestFirst() const;  // The kernels' numbers.

  std::string program;
  std::string device;
  double flops_per_second = 0;
  double bytes_per_second = 0;
  bool is_measured = false;
  std::vector<Kernel> kernels;
  uint64_t peak_bytes = 0;
  uint64_t temporary_bytes = 0;
  std::vector<Holder> holders;  // The largest first.
  std::vector<TenonSpan> spans;
};

std::string AsText(const Explanation& explanation);
std::string AsJson(const Explanation& explanation);
std::string AsTrace(const Explanation& explanation);  // In the Trace Event Format.
std::string AsPage(const Explanation& explanation);   // HTML that needs no other file.

// What the text and the page share.
using Row = std::vector<std::string>;
std::string DeviceLine(const Explanation& explanation);
// A heading, a row for each kernel, and one for their total. Figures come first, then the names.
// Measured kernels are in order of their time.
std::vector<Row> KernelTable(const Explanation& explanation);
size_t FigureCount(const std::vector<Row>& kernel_table);
// What a reader must know about the measured times, or nothing.
std::string Caveat(const Explanation& explanation);
std::vector<Row> HolderTable(const Explanation& explanation);
std::string FormatCount(double count);  // "1.5 M"

}  // namespace tenon::tools

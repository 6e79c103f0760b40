// The page of `tenon explain`: tables and two SVG figures, with no script.
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "explanation.h"
#include "format.h"

namespace tenon::tools {
namespace {

using Kernel = Explanation::Kernel;

// Browsers slow down on larger figures, which nobody could read either.
constexpr size_t kMaxDrawnKernels = 3000;

constexpr absl::string_view kStyle = R"(
:root { color-scheme: light dark; --compute: #d9730d; --memory: #2f7fd1; --rule: #8885 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0; font-size: 1.4rem; overflow-wrap: anywhere }
h2 { margin: 2rem 0 .3rem; font-size: 1.15rem }
p { margin: .3rem 0 .8rem }
.scroll { overflow: auto; max-height: 80vh; border: 1px solid var(--rule); border-radius: 6px }
table { border-collapse: collapse; width: 100%; font-size: 13px; font-variant-numeric: tabular-nums }
th { position: sticky; top: 0; background: Canvas }
th, td { padding: .2rem .6rem; text-align: left; white-space: nowrap; border-bottom: 1px solid var(--rule) }
.figure { text-align: right }
tr:target { background: #fc04 }
tr { scroll-margin-top: 3rem }
svg { display: block; margin: auto; font-size: 12px; fill: CanvasText }
.compute { color: var(--compute) } .memory { color: var(--memory) }
circle, rect { fill: currentColor; stroke: currentColor }
circle { fill-opacity: .45 }
path { fill: none; stroke: #888a } .grid { stroke: var(--rule) } .roof { stroke: CanvasText; stroke-width: 2 }
)";

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

// The first `figures` columns are numbers. With a prefix, a row's id is that and its first cell.
std::string Table(const std::vector<Row>& rows, size_t figures, absl::string_view prefix = {}) {
  std::string html = "<div class=scroll><table>";
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    html += i == 0 || prefix.empty() ? "<tr>" : absl::StrCat("<tr id=", prefix, rows[i][0], ">");
    for (size_t j = 0; j < rows[i].size(); ++j) {
      absl::StrAppend(&html, i == 0 ? "<th" : "<td", j < figures ? " class=figure>" : ">",
                      Escaped(rows[i][j]));
    }
    html += "\n";
  }
  return html + "</table></div>\n";
}

// Wraps a kernel's mark in a link to its row, with a tooltip.
std::string Linked(const Explanation& explanation, size_t number, const std::string& mark) {
  const Kernel& kernel = explanation.kernels[number];
  const std::string tooltip = absl::StrCat(
      "#", number, " ", kernel.name, ": ", FormatSeconds(explanation.SecondsOf(kernel)), "\n",
      kernel.ops, "\n", kernel.results, "\n", absl::StrJoin(kernel.lines, "\n"));
  return absl::StrFormat("<a href=\"#k%d\" class=%s><title>%s</title>%s</a>\n", number,
                         kernel.bound(), Escaped(tooltip), mark);
}

// Whole powers of ten, spread over a stretch of pixels.
struct LogAxis {
  void Include(double value) {
    low = std::min(low, static_cast<int>(std::floor(std::log10(value))));
    high = std::max(high, static_cast<int>(std::floor(std::log10(value))) + 1);
  }
  double Pixel(double value) const {
    return from + (to - from) * (std::log10(value) - low) / (high - low);
  }

  double from;
  double to;
  int low = 400;
  int high = -400;
};

std::string Grid(const LogAxis& x, const LogAxis& y) {
  std::string svg;
  for (int power = x.low; power <= x.high; ++power) {
    const double value = std::pow(10, power);
    absl::StrAppendFormat(&svg,
                          "<path class=grid d=\"M%1$.1f %2$.1fV%3$.1f\"/>"
                          "<text x=%1$.1f y=%2$.1f dy=16 text-anchor=middle>%4$g</text>\n",
                          x.Pixel(value), y.from, y.to, value);
  }
  for (int power = y.low; power <= y.high; ++power) {
    const double value = std::pow(10, power);
    absl::StrAppendFormat(&svg,
                          "<path class=grid d=\"M%2$.1f %1$.1fH%3$.1f\"/>"
                          "<text x=%2$.1f y=%1$.1f dx=-6 dy=4 text-anchor=end>%4$g</text>\n",
                          y.Pixel(value), x.from, x.to, value / 1e9);
  }
  return svg + absl::StrFormat(
                   "<text x=%.0f y=%.0f text-anchor=middle>operations per byte</text>"
                   "<text transform=\"translate(14 %.0f) rotate(-90)\" text-anchor=middle>"
                   "GFLOP/s</text>\n",
                   (x.from + x.to) / 2, y.from + 36, (y.from + y.to) / 2);
}

std::string Roofline(const Explanation& explanation) {
  const double peak = explanation.flops_per_second;
  const double ridge = peak / explanation.bytes_per_second;
  LogAxis x = {.from = 70, .to = 940};
  LogAxis y = {.from = 370, .to = 12};
  x.Include(ridge / 2);
  x.Include(ridge * 2);
  y.Include(peak);
  std::vector<size_t> plotted;
  // The longest are drawn first, so that they hide no others.
  for (const size_t i : explanation.LongestFirst()) {
    const Kernel& kernel = explanation.kernels[i];
    if (kernel.flops <= 0 || kernel.bytes <= 0 || explanation.SecondsOf(kernel) <= 0) continue;
    plotted.push_back(i);
    x.Include(kernel.flops / kernel.bytes);
    y.Include(kernel.flops / explanation.SecondsOf(kernel));
  }
  const double left = std::pow(10, x.low);
  y.Include(left * explanation.bytes_per_second);
  std::string svg = "<svg viewBox=\"0 0 960 412\">" + Grid(x, y);
  absl::StrAppendFormat(&svg, "<path class=roof d=\"M%.1f %.1fL%.1f %.1fH%.1f\"/>\n", x.from,
                        y.Pixel(left * explanation.bytes_per_second), x.Pixel(ridge), y.Pixel(peak),
                        x.to);
  const auto seconds = [&](size_t i) { return explanation.SecondsOf(explanation.kernels[i]); };
  plotted.resize(std::min(plotted.size(), kMaxDrawnKernels));
  for (const size_t i : plotted) {
    const Kernel& kernel = explanation.kernels[i];
    svg += Linked(
        explanation, i,
        absl::StrFormat("<circle cx=%.1f cy=%.1f r=%.1f />", x.Pixel(kernel.flops / kernel.bytes),
                        y.Pixel(kernel.flops / seconds(i)),
                        2.5 + 9 * std::sqrt(seconds(i) / seconds(plotted[0]))));
  }
  return svg + "</svg>\n";
}

// Each kernel goes a row below its inputs, and as near under them as there is room.
std::vector<std::vector<size_t>> ArrangeInRows(const std::vector<Kernel>& kernels) {
  std::vector<size_t> depths(kernels.size());
  std::vector<size_t> first_uses(kernels.size(), SIZE_MAX);
  for (size_t i = 0; i < kernels.size(); ++i) {
    for (const int32_t input : kernels[i].inputs)
      depths[i] = std::max(depths[i], depths[input] + 1);
    for (const int32_t input : kernels[i].inputs)
      first_uses[input] = std::min(first_uses[input], depths[i]);
  }
  std::vector<std::vector<size_t>> rows;
  for (size_t i = 0; i < kernels.size(); ++i) {
    // One that reads only arguments is drawn where it is needed.
    if (kernels[i].inputs.empty() && first_uses[i] != SIZE_MAX) depths[i] = first_uses[i] - 1;
    rows.resize(std::max(rows.size(), depths[i] + 1));
    rows[depths[i]].push_back(i);
  }
  std::vector<double> places(kernels.size());
  for (std::vector<size_t>& row : rows) {
    std::ranges::stable_sort(row, {}, [&](size_t i) {
      double sum = 0;
      for (const int32_t input : kernels[i].inputs) sum += places[input];
      return kernels[i].inputs.empty() ? HUGE_VAL
                                       : sum / static_cast<double>(kernels[i].inputs.size());
    });
    for (size_t column = 0; column < row.size(); ++column)
      places[row[column]] = static_cast<double>(column);
  }
  return rows;
}

std::string Graph(const Explanation& explanation) {
  constexpr int kWidth = 164, kHeight = 36, kColumn = 180, kRow = 62, kMargin = 60;
  const std::vector<Kernel>& kernels = explanation.kernels;
  if (kernels.size() > kMaxDrawnKernels)
    return absl::StrCat("<p>A graph of more than ", kMaxDrawnKernels, " kernels is not drawn.\n");
  std::vector<std::pair<int, int>> tops(kernels.size());  // The middle of each box's upper edge.
  int width = 0, height = 12;
  for (const std::vector<size_t>& row : ArrangeInRows(kernels)) {
    int x = kMargin + kWidth / 2;
    for (const size_t i : row) tops[i] = {std::exchange(x, x + kColumn), height};
    width = std::max(width, x - kWidth / 2);
    height += kRow;
  }
  double longest = 0;
  for (const Kernel& kernel : kernels) longest = std::max(longest, explanation.SecondsOf(kernel));
  std::string edges, boxes;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const auto [x, y] = tops[i];
    for (const int32_t input : kernels[i].inputs) {
      const auto [from_x, from_y] = tops[input];
      // An edge that skips rows in its own column bows out, to pass the boxes between.
      const int bow = from_x == x && y - from_y > kRow ? kWidth * 4 / 5 : 0;
      absl::StrAppendFormat(&edges, "<path d=\"M%d %dC%d %d %d %d %d %d\"/>", from_x,
                            from_y + kHeight, from_x - bow, from_y + kRow, x - bow,
                            y + kHeight - kRow, x, y);
    }
    const double seconds = explanation.SecondsOf(kernels[i]);
    const std::string box = absl::StrFormat("<rect x=%d y=%d width=%d height=%d rx=5 ",
                                            x - kWidth / 2, y, kWidth, kHeight);
    boxes +=
        Linked(explanation, i,
               absl::StrFormat("%1$s style=fill:Canvas />%1$s fill-opacity=%2$.2f />"
                               "<text x=%3$d y=%4$d dy=15 text-anchor=middle>%5$s</text>"
                               "<text x=%3$d y=%4$d dy=30 text-anchor=middle>#%6$d, %7$s</text>",
                               box, 0.06 + 0.55 * (longest > 0 ? seconds / longest : 0), x, y,
                               Escaped(kernels[i].name), i, FormatSeconds(seconds)));
  }
  return absl::StrFormat("<div class=scroll><svg width=%d height=%d>%s\n%s</svg></div>\n", width,
                         height, edges, boxes);
}

}  // namespace

std::string AsPage(const Explanation& explanation) {
  const Kernel total = explanation.Total();
  const char* kind = explanation.is_measured ? "measured" : "estimated";
  const std::vector<Row> kernels = KernelTable(explanation);
  std::string html = absl::StrFormat(
      "<!doctype html>\n<html lang=en><meta charset=utf-8>"
      "<meta name=viewport "
      "content=\"width=device-width\">\n<title>%1$s</title><style>%2$s</style>\n"
      "<h1>%1$s</h1>\n<p>%3$s.<br>%4$d kernels take %5$s (%6$s), and memory peaks at %7$s.\n",
      Escaped(explanation.program), kStyle, Escaped(DeviceLine(explanation)),
      explanation.kernels.size(), FormatSeconds(explanation.SecondsOf(total)), kind,
      FormatBytes(explanation.peak_bytes));
  absl::StrAppend(&html, "<h2>Roofline</h2>\n<p>Each kernel is at its ", kind,
                  " rate, and is bound by <b class=compute>compute</b> or by <b class=memory>"
                  "memory</b>. Larger marks take longer. One above the line works from a cache.\n",
                  Roofline(explanation));
  absl::StrAppend(&html,
                  "<h2>Fused graph</h2>\n<p>Data flows down, and darker kernels take longer. "
                  "Point at one for its ops and source lines.\n",
                  Graph(explanation));
  absl::StrAppend(&html, "<h2>Kernels</h2>\n", Table(kernels, FigureCount(kernels), "k"), "<p>",
                  Caveat(explanation), "<h2>Peak memory</h2>\n",
                  Table(HolderTable(explanation), 1));
  return html;
}

}  // namespace tenon::tools

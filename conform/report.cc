#include "conform/report.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <locale>

#include "absl/strings/str_format.h"

namespace tenon::test {
namespace {

constexpr size_t kProgressLines = 10;

std::string Cite(Rule rule) {
  return absl::StrCat("rule ", static_cast<int>(rule), " (", NameOf(rule), ")");
}

std::string FirstLine(const std::string& text) { return text.substr(0, text.find('\n')); }

// For an element's content or an attribute. What XML cannot hold becomes U+FFFD.
std::string Escape(const std::string& text) {
  const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  std::string escaped;
  for (const char8_t* at = bytes; at < bytes + text.size();) {
    std::mbstate_t state = {};
    char32_t c = 0;
    char32_t* end = nullptr;
    const char8_t* next = at;
    utf8.in(state, at, bytes + text.size(), next, &c, &c + 1, end);
    at = std::max(next, at + 1);
    const bool is_allowed = c == '\t' || c == '\n' || c == '\r' || (c >= ' ' && c < 0xd800) ||
                            (c >= 0xe000 && c < 0xfffe) || c >= 0x10000;
    if (c >= ' ' && c <= '~' && c != '&' && c != '<' && c != '>' && c != '"') {
      escaped += static_cast<char>(c);
    } else {
      absl::StrAppend(&escaped, "&#", is_allowed ? uint32_t{c} : 0xfffd, ";");
    }
  }
  return escaped;
}

}  // namespace

void Report::Add(const std::string& name, Rule rule, const Outcome& outcome) {
  entries_.insert({name, {rule, outcome}});
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  if (is_terminal) absl::PrintF("\r\033[K");
  if (outcome.verdict == Verdict::kFailed) {
    absl::PrintF("FAILED %s: %s: %s\n", name, Cite(rule),
                 is_verbose_ ? outcome.detail : FirstLine(outcome.detail));
  } else if (is_verbose_ && outcome.verdict != Verdict::kPassed) {
    absl::PrintF("%s %s: %s\n",
                 outcome.verdict == Verdict::kSkipped ? "skipped" : "passed by accuracy", name,
                 outcome.detail);
  }
  const size_t done = entries_.size();
  if (done < case_count_ &&
      (is_terminal || done % std::max<size_t>(case_count_ / kProgressLines, 50) == 0)) {
    absl::PrintF("%d of %d, %d failed%s", done, case_count_, Count(Verdict::kFailed),
                 is_terminal ? "" : "\n");
  }
  std::fflush(stdout);
}

int Report::Count(Verdict verdict) const {
  return static_cast<int>(std::ranges::count(
      entries_, verdict, [](const auto& entry) { return entry.second.outcome.verdict; }));
}

void Report::PrintSummary() const {
  std::map<Rule, int> broken;
  for (const auto& [name, entry] : entries_) {
    if (entry.outcome.verdict == Verdict::kFailed) ++broken[entry.rule];
  }
  for (const auto& [rule, count] : broken) {
    absl::PrintF("Broken: %s, in %d case%s\n", Cite(rule), count, count == 1 ? "" : "s");
  }
  const int by_accuracy = Count(Verdict::kPassedByAccuracy);
  if (by_accuracy > 0)
    absl::PrintF("%d of the passes are by the higher-precision rule\n", by_accuracy);
  absl::PrintF("%d passed, %d failed, %d skipped\n", Count(Verdict::kPassed) + by_accuracy,
               Count(Verdict::kFailed), Count(Verdict::kSkipped));
}

std::string Report::JUnit(const std::string& plugin) const {
  std::string xml = absl::StrFormat(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"%s\" tests=\"%d\" failures=\"%d\" errors=\"0\" skipped=\"%d\">\n",
      Escape(plugin), entries_.size(), Count(Verdict::kFailed), Count(Verdict::kSkipped));
  for (const auto& [name, entry] : entries_) {
    const auto& [verdict, detail] = entry.outcome;
    absl::StrAppendFormat(&xml, R"(<testcase classname="%s" name="%s">)", Cite(entry.rule),
                          Escape(name));
    if (verdict == Verdict::kFailed) {
      absl::StrAppendFormat(&xml, R"(<failure message="%s: %s">%s</failure>)", Cite(entry.rule),
                            Escape(FirstLine(detail)), Escape(detail));
    } else if (verdict == Verdict::kSkipped) {
      absl::StrAppendFormat(&xml, R"(<skipped message="%s"/>)", Escape(detail));
    }
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

}  // namespace tenon::test

#include "core/runtime/build_id.h"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"

namespace tenon {
namespace {

using Segment = ElfW(Phdr);

struct Search {
  uintptr_t address;
  dl_phdr_info library = {};
};

int FindLibrary(dl_phdr_info* library, size_t /*size*/, void* context) {
  Search& search = *static_cast<Search*>(context);
  const auto holds = [&](const Segment& segment) {
    return segment.p_type == PT_LOAD &&
           search.address - (library->dlpi_addr + segment.p_vaddr) < segment.p_memsz;
  };
  if (std::ranges::none_of(std::span(library->dlpi_phdr, library->dlpi_phnum), holds)) return 0;
  search.library = *library;
  return 1;
}

absl::string_view FindBuildNote(absl::string_view notes, int64_t alignment) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = RoundUp(sizeof note + note.n_namesz, alignment);
    if (start > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, 3) == ELF_NOTE_GNU) {
      return notes.substr(start, note.n_descsz);
    }
    notes = absl::ClippedSubstr(notes, RoundUp(start + note.n_descsz, alignment));
  }
  return {};
}

}  // namespace

std::string BuildIdOf(const void* address) {
  Search search = {reinterpret_cast<uintptr_t>(address)};
  if (dl_iterate_phdr(FindLibrary, &search) == 0) return "";
  const dl_phdr_info& library = search.library;
  for (const Segment& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(library.dlpi_addr + segment.p_vaddr);
    const absl::string_view id =
        FindBuildNote({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return std::string(id);
  }
  struct stat file = {};
  stat(library.dlpi_name, &file);
  return absl::StrCat(file.st_size, " ", file.st_mtim.tv_sec, " ", file.st_mtim.tv_nsec);
}

}  // namespace tenon

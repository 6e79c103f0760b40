#include "os/process.h"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

namespace tenon::os {
namespace {

using Segment = ElfW(Phdr);

// The loader holds a lock meanwhile, so that no library goes away.
template <typename Visit>
void ForEachLibrary(Visit visit) {
  const auto call = [](dl_phdr_info* library, size_t /*size*/, void* context) {
    (*static_cast<Visit*>(context))(*library);
    return 0;
  };
  dl_iterate_phdr(call, &visit);
}

// Its name is null if there is none.
dl_phdr_info LibraryOf(const void* address) {
  dl_phdr_info found = {};
  ForEachLibrary([&](const dl_phdr_info& library) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - library.dlpi_addr;
    for (const Segment& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
      if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) found = library;
    }
  });
  return found;
}

std::string_view FindBuildNote(std::string_view notes, size_t alignment) {
  const auto aligned = [&](size_t offset) { return offset + -offset % alignment; };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = aligned(sizeof note + note.n_namesz);
    if (start > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, 3) == ELF_NOTE_GNU) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(std::min(notes.size(), aligned(start + note.n_descsz)));
  }
  return {};
}

}  // namespace

const char* EnvironmentVariable(const char* name) { return secure_getenv(name); }

std::vector<std::string> LoadedLibraryPaths() {
  std::vector<std::string> paths;
  ForEachLibrary([&](const dl_phdr_info& library) { paths.emplace_back(library.dlpi_name); });
  return paths;
}

std::string LibraryPathOf(const void* address) {
  Dl_info library;
  return dladdr(address, &library) != 0 ? library.dli_fname : "";
}

std::string BuildIdOf(const void* address) {
  const dl_phdr_info library = LibraryOf(address);
  if (library.dlpi_name == nullptr) return "";
  for (const Segment& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(library.dlpi_addr + segment.p_vaddr);
    const std::string_view id =
        FindBuildNote({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return std::string(id);
  }
  struct stat file = {};
  stat(library.dlpi_name, &file);
  return std::to_string(file.st_size) + " " + std::to_string(file.st_mtim.tv_sec) + " " +
         std::to_string(file.st_mtim.tv_nsec);
}

}  // namespace tenon::os

// OpenBLAS has one thread count for the whole process, and SciPy may be using the same library.
#pragma once

namespace tenon::plugin {

// Both are null for a library that has no such functions.
struct ThreadControls {
  int (*count)() = nullptr;
  void (*set_count)(int) = nullptr;
};

// While it lives, the library runs on the calling threads alone, or on the threads that it usually
// has. Holds of one kind overlap and the two kinds take turns, so a result never depends on what
// else is running. The last hold on a single thread puts the usual count back.
class ThreadCountHold {
 public:
  ThreadCountHold(const ThreadControls& controls, bool single_thread);
  ~ThreadCountHold();
  ThreadCountHold(const ThreadCountHold&) = delete;
  ThreadCountHold& operator=(const ThreadCountHold&) = delete;

  bool is_first() const { return is_first_; }  // Whether the library was idle.

 private:
  struct Holders;
  static Holders& HoldersOf(const ThreadControls& controls);

  const ThreadControls controls_;
  Holders* const holders_;
  bool is_first_ = true;
};

}  // namespace tenon::plugin

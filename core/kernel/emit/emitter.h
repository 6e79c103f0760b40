// The state of one kernel while it is being emitted.
#pragma once

#include <functional>

#include "core/base/status.h"
#include "core/kernel/ir/code.h"
#include "core/kernel/ir/index.h"
#include "core/kernel/ir/module.h"
#include "core/target/target.h"

namespace tenon {

// Where an array lies: its element i is element offset + i of `handle`.
struct Memory {
  Reg handle;
  Index offset = {};
};

// A load or store, as a schedule that is still choosing sees it.
struct Access {
  Reg handle;
  Index position;
  bool is_masked = false;
};

struct Emitter {
  Emitter(const Target& target, Module& module) : target(target), module(module) {}

  // These take and give values of RegisterType(type).
  Reg Load(const Memory& memory, ElementType type, const Index& position, Reg mask = {});
  // For memory that the enclosing loops also write. The lanes must be evenly spaced.
  Reg LoadInOrder(const Memory& memory, ElementType type, const Index& position);
  void Store(const Memory& memory, ElementType type, const Index& position, Reg value);

  Memory Scratch(ElementType type, int64_t elements);
  // How many elements of this type fill a vector register.
  int LanesFor(ElementType type) const;

  // Runs `body` for each index in [begin, end).
  void For(const Index& begin, const Index& end, const std::function<void(const Index&)>& body);
  // The same from 0, as straight-line code if `unroll`.
  void Repeat(int64_t count, bool unroll, const std::function<void(const Index&)>& body);

  const Target& target;
  Module& module;
  Code code{target};
  IndexMath math{code};
  absl::Status status;    // The first error.
  bool is_trial = false;  // The code is only to be priced, so what most runs skip may be left out.
  std::vector<Access>* accesses = nullptr;  // If set, receives each Load and Store.
};

// Loads lanes that go down one column of an array of short rows, by transposing a few columns. The
// loads of the others then share that work. Nothing, if `position` is not of that kind.
Reg LoadColumn(Emitter& emitter, const Memory& memory, const Shape& shape, const Index& position);

// Stores two values as elements 2 * position and 2 * position + 1.
void StoreInterleaved(Emitter& emitter, const Memory& memory, ElementType type,
                      const Index& position, Reg first, Reg second);

// Transposes a square of vectors whose side is a power of two. Longer vectors hold several squares.
Regs TransposeSquare(Regs rows);
// Extends a vector with zeros.
Reg PadLanes(Reg vector, int lanes);

}  // namespace tenon

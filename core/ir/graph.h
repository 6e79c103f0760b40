// The graph IR: ops in SSA form. Graphs are immutable; a pass builds a new one.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/ir/ops/op_table.h"
#include "core/ir/shape.h"

namespace tenon {

struct Op;
struct Graph;
struct Site;

// Shared freely: by the calls of one function, and by a graph before and after a pass.
using Region = std::shared_ptr<const Graph>;

// Where an op came from: see location.h. May be null.
using Location = std::shared_ptr<const Site>;

// One result of an op.
struct Value {
  const Op* op = nullptr;
  int index = 0;

  const Shape& shape() const;
  ElementType type() const { return shape().type; }
  const Dims& dims() const { return shape().dims; }
  int rank() const { return shape().rank(); }
  int id() const;  // Unique in its graph and below Graph::value_count.

  explicit operator bool() const { return op != nullptr; }
  bool operator==(const Value&) const = default;
};

using Values = SmallVector<Value>;

struct Op {
  Opcode opcode = Opcode::kConstant;
  Values operands = {};
  Shapes shapes = {};  // Of the results.
  Attributes attrs = {};
  std::vector<Region> regions = {};
  Location location = {};
  int id = 0;  // Position in its graph.
  int first_value_id = 0;

  const Shape& shape() const { return shapes.front(); }
  Value result(int index = 0) const { return {this, index}; }
  Values results() const;
  int result_count() const { return static_cast<int>(shapes.size()); }
  OpKind kind() const { return InfoOf(opcode).kind; }
  bool Is(OpTrait trait) const { return InfoOf(opcode).Is(trait); }
};

// Room for the ops of one graph. They lie in their order, so a pass reads memory front to back.
class OpArena {
 public:
  struct Destroy {
    void operator()(Op* op) const { std::destroy_at(op); }
  };
  using Pointer = std::unique_ptr<Op, Destroy>;  // It must not outlive the arena.

  Pointer Make(Op&& op);
  Pointer Make(const Op& op);

 private:
  struct alignas(Op) Room {
    std::byte bytes[sizeof(Op)];
  };

  void* NextRoom();

  SmallVector<std::unique_ptr<Room[]>> blocks_;
  size_t block_size_ = 0;  // Of the last block.
  size_t used_ = 0;
};

// Always owned by a Region, so a pass that changes nothing can return `shared_from_this()`.
struct Graph : std::enable_shared_from_this<Graph> {
  OpArena arena;
  std::vector<OpArena::Pointer> ops;  // Each after its operands, and effects in their order.
  Values parameters;                  // Of ops whose `index` attribute is their position here.
  Values results;
  int value_count = 0;
  bool has_effects = false;    // Whether any op has.
  bool spans_devices = false;  // Whether any op does.
};

inline const Shape& Value::shape() const { return op->shapes[index]; }
inline int Value::id() const { return op->first_value_id + index; }

// Whether the op, or one in its regions, must keep its order among such ops. All but collectives
// also run if their results are unused.
bool HasEffects(const Op& op);

// Whether the op, or one in its regions, is a collective, a transfer between devices, a device's
// number or a sharding.
bool SpansDevices(const Op& op);

// Whether its first ops are its parameters, in their order, as they are after any pass.
bool BeginsWithParameters(const Graph& graph);

// The work to compute one element of an op from its operands' elements, as the op table has it.
double ElementWork(const Op& op);

// "stablehlo.add at model.py:12:8", to begin an error message with.
std::string Describe(const Op& op);

Shapes ShapesOf(const Values& values);

}  // namespace tenon

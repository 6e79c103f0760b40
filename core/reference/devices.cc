#include "core/reference/devices.h"

#include <algorithm>
#include <map>

#include "core/ir/collectives.h"
#include "core/reference/ops.h"

namespace tenon::reference {
namespace {

// The values of each device that has come this way.
using Spread = std::map<int64_t, Arrays>;

class Lockstep {
 public:
  Lockstep(const Context& context, std::vector<Device>& devices)
      : context_(context), devices_(devices) {}

  Spread Call(const Graph& graph, const Spread& arguments) {
    std::vector<Spread> results(graph.ops.size());
    const auto collect = [&](const Values& values) {
      Spread collected;
      for (const auto& [device, own] : arguments) {
        Arrays& arrays = collected[device];
        for (const Value value : values) {
          arrays.push_back(value.op->opcode == Opcode::kParameter
                               ? own[value.op->attrs.Int(Attr::kIndex)]
                               : results[value.op->id][device][value.index]);
        }
      }
      return collected;
    };
    for (const auto& op : graph.ops) {
      if (op->opcode != Opcode::kParameter) results[op->id] = Run(*op, collect(op->operands));
    }
    return collect(graph.results);
  }

 private:
  static Arrays Zeros(const Op& op) { return Arrays(op.shapes.begin(), op.shapes.end()); }

  void Fail(const Op& op, int64_t device, absl::string_view cause) const {
    context_.error->Update(InvalidArgument(Describe(op), ": device ", device, " ", cause));
  }

  Spread Run(const Op& op, Spread x) {
    if (op.opcode == Opcode::kWhile) return While(op, std::move(x));
    if (op.opcode == Opcode::kCase) return Case(op, x);
    if (op.opcode == Opcode::kCall) return Call(*op.regions[0], x);
    Spread results;
    for (const auto& [device, own] : x) {
      results[device] =
          op.kind() == OpKind::kCollective ? Collective(op, device, x) : Alone(op, device, own);
    }
    return results;
  }

  Spread While(const Op& op, Spread running) {
    Spread done;
    while (!running.empty() && context_.error->ok()) {
      for (const auto& [device, test] : Call(*op.regions[0], running)) {
        if (test[0].elements[0].integer == 0) done.insert(running.extract(device));
      }
      running = Call(*op.regions[1], running);
    }
    done.merge(running);
    return done;
  }

  Spread Case(const Op& op, const Spread& x) {
    Spread results;
    for (const Region& branch : op.regions) {
      Spread takers;
      for (const auto& [device, own] : x) {
        if (&BranchOf(op, own[0]) == branch.get())
          takers[device].assign(own.begin() + 1, own.end());
      }
      results.merge(Call(*branch, takers));
    }
    return results;
  }

  Arrays Alone(const Op& op, int64_t device, const Arrays& x) {
    switch (op.opcode) {
      case Opcode::kDeviceId:
        return {Array(op.shape(), {device})};
      case Opcode::kOutfeed:
      case Opcode::kSend:
        Send(op, device, ToLiterals({x.begin(), x.end() - 1}));
        return Zeros(op);
      case Opcode::kInfeed:
      case Opcode::kRecv:
        return Receive(op, device);
      default:
        return EvaluateAlone(context_, op, x);
    }
  }

  void Send(const Op& op, int64_t device, const std::vector<Literal>& arrays) {
    if (!IsDeviceTransfer(op))
      std::ranges::copy(arrays, std::back_inserter(devices_[device].to_host));
    for (const Dims& pair : GroupsOf(op)) {
      if (pair[0] == device) std::ranges::copy(arrays, std::back_inserter(ChannelOf(op, pair)));
    }
  }

  Arrays Receive(const Op& op, int64_t device) {
    std::deque<Literal>* queue = IsDeviceTransfer(op) ? nullptr : &devices_[device].from_host;
    for (const Dims& pair : GroupsOf(op)) {
      if (pair[1] == device) queue = &ChannelOf(op, pair);
    }
    Arrays results = Zeros(op);
    for (size_t i = 0; queue != nullptr && i + 1 < results.size(); ++i) {
      if (queue->empty() || queue->front().shape() != op.shapes[i]) {
        Fail(op, device, "waits for an array that was not sent");
        break;
      }
      results[i] = ToArray(queue->front());
      queue->pop_front();
    }
    return results;
  }

  std::deque<Literal>& ChannelOf(const Op& op, const Dims& pair) {
    return channels_[Join(pair, {op.attrs.Int(Attr::kChannelId)})];
  }

  Arrays Collective(const Op& op, int64_t device, const Spread& x) const {
    const bool is_permute = op.opcode == Opcode::kCollectivePermute;
    for (const Dims& group : GroupsOf(op)) {
      if (is_permute ? group[1] != device : !Contains(group, device)) continue;
      if (!std::ranges::all_of(group, [&](int64_t member) { return x.contains(member); })) {
        Fail(op, device, "waits for one that went another way");
        break;
      }
      if (is_permute) return x.at(group[0]);
      Arrays results;
      for (int i = 0; i < op.result_count(); ++i) {
        Arrays operands;
        for (const int64_t member : group) operands.push_back(x.at(member)[i]);
        const bool has_root = op.attrs.Bool(Attr::kHasDynamicRoot);
        results.push_back(ResultAt(op, op.shapes[i], operands,
                                   std::ranges::find(group, device) - group.begin(),
                                   has_root ? x.at(device).back().elements[i].integer : 0));
      }
      return results;
    }
    return Zeros(op);
  }

  // For the device at `place` of a group whose devices have the operands `x`.
  Array ResultAt(const Op& op, const Shape& shape, const Arrays& x, int64_t place,
                 int64_t root) const {
    if (op.opcode == Opcode::kCollectiveBroadcast) return x.at(root);
    if (op.opcode == Opcode::kCollectiveReduce && place != root) return Array(shape);
    const bool is_both = op.opcode == Opcode::kAllToAll;
    const int64_t split = op.attrs.Int(is_both ? Attr::kSplitDimension : Attr::kDimension);
    const int64_t joined = op.attrs.Int(is_both ? Attr::kConcatDimension : Attr::kDimension);
    const Context inner = op.regions.empty() ? context_ : context_.ForTotals(*op.regions[0]);
    const Array result = Tabulate(shape, [&](Dims index) {
      int64_t source = 0;
      if (is_both || op.opcode == Opcode::kAllGather) {
        const int64_t length = shape.dims[joined] / std::ssize(x);
        source = index[joined] / length;
        index[joined] %= length;
      }
      if (is_both || op.opcode == Opcode::kReduceScatter) {
        index[split] += place * (x[0].shape.dims[split] / std::ssize(x));
      }
      Scalar element = x[source][index];
      for (size_t i = 1; !op.regions.empty() && i < x.size(); ++i) {
        element = inner.Call(*op.regions[0], Scalars{element, x[i][index]})[0];
      }
      return element;
    });
    return op.regions.empty() ? result : context_.RoundedTotals(result);
  }

  const Context& context_;
  std::vector<Device>& devices_;
  std::map<Dims, std::deque<Literal>> channels_;  // By source, target and channel.
};

}  // namespace

absl::Status EvaluateOnDevices(const Graph& graph, std::vector<Device>& devices) {
  Spread arguments;
  for (int64_t i = 0; i < std::ssize(devices); ++i) {
    TENON_ASSIGN_OR_RETURN(arguments[i], ToArguments(graph, devices[i].arguments));
  }
  absl::Status error;
  const Context context{Rounding::kToType, &error};
  for (const auto& [device, results] : Lockstep(context, devices).Call(graph, arguments)) {
    devices[device].results = ToLiterals(results);
  }
  return error;
}

}  // namespace tenon::reference

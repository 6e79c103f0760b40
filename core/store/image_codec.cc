#include "core/store/image_codec.h"

#include <algorithm>
#include <functional>
#include <map>

#include "core/plan/source_map.h"
#include "core/store/program_codec.h"

namespace tenon::store {

// A constant's elements, or the hash of those of a constant that the program has.
struct StoredConstant {
  int64_t offset = 0;
  std::variant<Literal, Fingerprint> value;
};

// The bindings stop the build if a struct gains a field.

void Fields(auto& coder, Fingerprint& hash) { coder(hash.high, hash.low); }

void Fields(auto& coder, StoredConstant& constant) { coder(constant.offset, constant.value); }

void Fields(auto& coder, Slot& slot) {
  auto& [space, index, offset, size] = slot;
  coder(space, index, offset, size);
}

void Fields(auto& coder, Command& command) {
  auto& [kind, kernel, task_count, slots] = command;
  coder(kind, kernel, task_count, slots);
}

void CodeNumbers(auto& coder, std::initializer_list<std::span<int64_t>> arrays) {
  for (const std::span<int64_t> array : arrays) {
    for (int64_t& number : array) coder(number);
  }
}

void Fields(auto& coder, TenonConvolution& convolution) {
  auto& [rank, groups, image, filter, output, strides, dilations, padding] = convolution;
  coder(rank, groups);
  CodeNumbers(coder, {image.sizes, image.strides, filter.sizes, filter.strides, output.sizes,
                      output.strides, strides, dilations, padding});
}

void Fields(auto& coder, TenonAttention& attention) {
  auto& [batch_rank, queries, keys, values, output, mask, mask_type, scale, hidden] = attention;
  coder(batch_rank, mask_type, scale, hidden);
  for (TenonClaimArray* array : {&queries, &keys, &values, &output, &mask})
    CodeNumbers(coder, {array->sizes, array->strides});
}

void Fields(auto& coder, TenonClaim& claim) {
  auto& [size, op, type, flags, batch, rows, columns, reflectors, result_type, depth, lhs, rhs,
         description, rhs_type, convolution, fft, attention, call] = claim;
  coder(size, op, type, flags, batch, rows, columns, reflectors, result_type, depth, lhs.batch,
        lhs.row, lhs.column, rhs.batch, rhs.row, rhs.column, rhs_type, convolution, fft.rank);
  CodeNumbers(coder, {fft.lengths});
  if (op == TENON_CLAIM_ATTENTION) coder(attention);
}

void Fields(auto& coder, ExternalCall& call) {
  auto& [description, claim, target, config, attributes, operands, results, aliases] = call;
  coder(description, claim, target, config, attributes, operands, results, aliases);
}

void Fields(auto& coder, SegmentStep& step) {
  auto& [commands] = step;
  coder(commands);
}

void Fields(auto& coder, LoopStep& step) {
  auto& [trip_count, condition, predicate, body, swaps, private_slots] = step;
  coder(trip_count, condition, predicate, body, swaps, private_slots);
}

void Fields(auto& coder, BranchStep& step) {
  auto& [selector, branches] = step;
  coder(selector, branches);
}

void Fields(auto& coder, HostTransferStep& step) {
  auto& [to_host, channel, slots, shapes, is_feed] = step;
  coder(to_host, channel, slots, shapes, is_feed);
}

// A C enum cannot hold just any number.
template <typename Enum>
void CodeEnum(Encoder& encoder, Enum value, Enum /*last*/) {
  encoder(value);
}
template <typename Enum>
void CodeEnum(Decoder& decoder, Enum& value, Enum last) {
  value = static_cast<Enum>(decoder.TakeIndex(last + 1));
}

void Fields(auto& coder, CollectiveStep& step) {
  auto& [kind, reduction, type, groups, source, destination, terms, origin] = step;
  CodeEnum(coder, kind, TENON_COLLECTIVE_PERMUTE);
  CodeEnum(coder, reduction, TENON_REDUCTION_MAXIMUM);
  coder(type, groups, source, destination, terms, origin);
}

void Fields(auto& coder, DeviceTransferStep& step) {
  auto& [is_send, channel, pairs, slots, shapes, origin] = step;
  coder(is_send, channel, pairs, slots, shapes, origin);
}

void Fields(auto& coder, PlaceStep& step) { coder(step.slot); }

void Fields(auto& coder, SeedStep& step) { coder(step.slot); }

void Fields(Encoder& encoder, CallStep& step) { encoder(*step.call, step.slots); }

void Fields(Decoder& decoder, CallStep& step) {
  ExternalCall call;
  decoder(call, step.slots);
  step.call = std::make_shared<const ExternalCall>(std::move(call));
}

void Fields(auto& coder, Step& step) { coder(step.action); }

void Fields(auto& coder, OpAddress& address) {
  auto& [parent, region, op] = address;
  coder(parent, region, op);
}

void Fields(auto& coder, Label& label) {
  auto& [kind, name, ops, sources] = label;
  CodeEnum(coder, kind, TENON_WORK_COLLECTIVE);
  coder(name, ops, sources);
}

void Fields(auto& coder, Labels& labels) {
  auto& [parts, addresses] = labels;
  coder(parts, addresses);
}

void Fields(auto& coder, KeptCopy& kept) {
  auto& [recipe, source, copy, must_fill, has_copy] = kept;
  coder(recipe, source, copy, must_fill, has_copy);
}

// Without the functions, the constants and the labels.
void Fields(auto& coder, Plan& plan) {
  coder(plan.claims, plan.slots, plan.steps, plan.constant_bytes, plan.arena_bytes,
        plan.result_donors, plan.kept_copies, plan.flops, plan.bytes_accessed,
        plan.has_unbounded_loop, plan.may_block, plan.communicates);
}

namespace {

constexpr size_t kMinSharedBytes = 1024;
constexpr absl::string_view kBeforeLocation = " at ";  // As Describe() puts it.

Fingerprint HashOfElements(const Literal& literal) {
  const absl::string_view bytes(reinterpret_cast<const char*>(literal.bytes().data()),
                                literal.bytes().size());
  return HashPieces({&bytes, 1});
}

std::map<Fingerprint, Literal> LargeConstantsOf(const Program& program) {
  std::map<Fingerprint, Literal> constants;
  for (const Graph* graph : GraphsOf(*program.main)) {
    for (const auto& op : graph->ops) {
      if (op->opcode != Opcode::kConstant) continue;
      const Literal& value = op->attrs.Array(Attr::kValue);
      if (value.bytes().size() >= kMinSharedBytes) constants.emplace(HashOfElements(value), value);
    }
  }
  return constants;
}

// Lets `change` edit each text that names a part's op and its location.
void ChangeOrigins(Plan& plan, const std::function<void(int32_t part, std::string&)>& change) {
  int32_t part = 0;
  ForEachPart(plan.steps, [&](Step& step, const Command* command) {
    if (command != nullptr && command->kind == Command::Kind::kClaim) {
      change(part, plan.claims[command->kernel].description);
    } else if (auto* collective = std::get_if<CollectiveStep>(&step.action)) {
      change(part, collective->origin);
    } else if (auto* transfer = std::get_if<DeviceTransferStep>(&step.action)) {
      change(part, transfer->origin);
    } else if (auto* function = std::get_if<CallStep>(&step.action)) {
      auto call = std::make_shared<ExternalCall>(*function->call);
      change(part, call->description);
      function->call = std::move(call);
    }
    ++part;
  });
}

void RemoveLocations(Plan& plan) {
  ChangeOrigins(plan, [](int32_t, std::string& origin) {
    origin.resize(std::min(origin.find(kBeforeLocation.data()), origin.size()));
  });
}

void RestoreLocations(Plan& plan, const Program& program) {
  const SourceMap sources(plan.labels, program);
  ChangeOrigins(plan, [&](int32_t part, std::string& origin) {
    const absl::string_view position = sources.PositionOf(part);
    if (!position.empty()) absl::StrAppend(&origin, kBeforeLocation, position);
  });
}

bool IsWithin(int64_t offset, int64_t size, int64_t total) {
  return offset >= 0 && size >= 0 && size <= total && offset <= total - size;
}

// Checks what the executor uses as a position or a size without asking.
class PlanChecker {
 public:
  PlanChecker(const Plan& plan, const Signature& signature) : plan_(plan), signature_(signature) {}

  bool IsSound() const {
    const auto is_sound = [&](const auto& part) { return Accepts(part); };
    bool sound = plan_.constant_bytes >= 0 && plan_.arena_bytes >= 0 && HasSoundDonors() &&
                 HasSoundLabels() && std::ranges::all_of(plan_.slots, is_sound) &&
                 std::ranges::all_of(plan_.constants, is_sound) &&
                 std::ranges::all_of(plan_.kept_copies, is_sound) &&
                 std::ranges::all_of(plan_.claims, is_sound);
    ForEachStep(plan_.steps,
                [&](const Step& step) { sound = sound && std::visit(is_sound, step.action); });
    return sound;
  }

 private:
  static int64_t BytesAt(const std::vector<Port>& ports, size_t index) {
    return index < ports.size() ? ports[index].shape.bytes() : -1;
  }
  int64_t SizeOf(size_t slot) const {
    return slot < plan_.slots.size() ? plan_.slots[slot].size : -1;
  }
  bool AreSlots(const std::vector<int32_t>& slots) const {
    return std::ranges::all_of(slots, [&](int32_t slot) { return SizeOf(slot) >= 0; });
  }
  bool Hold(const std::vector<int32_t>& slots, const Shapes& shapes) const {
    return std::ranges::equal(slots, shapes, [&](int32_t slot, const Shape& shape) {
      return SizeOf(slot) == shape.bytes();
    });
  }

  bool HasSoundDonors() const {
    return std::ranges::equal(
        plan_.result_donors, signature_.results, [&](int donor, const Port& result) {
          return donor == -1 || BytesAt(signature_.parameters, donor) == result.shape.bytes();
        });
  }

  bool HasSoundLabels() const {
    size_t part_count = 0;
    ForEachPart(plan_.steps, [&](const Step&, const Command*) { ++part_count; });
    const Labels& labels = *plan_.labels;
    const auto is_address = [&](size_t source) { return source < labels.addresses.size(); };
    return labels.parts.size() == part_count &&
           std::ranges::all_of(labels.parts, [&](const Label& label) {
             return std::ranges::all_of(label.sources, is_address);
           });
  }

  bool Accepts(const Slot& slot) const {
    const int64_t totals[] = {BytesAt(signature_.parameters, slot.index),
                              BytesAt(signature_.results, slot.index),
                              plan_.constant_bytes,
                              plan_.arena_bytes,
                              sizeof(uint32_t),
                              slot.size};
    return slot.space <= Slot::Space::kKept &&
           IsWithin(slot.offset, slot.size, totals[static_cast<int>(slot.space)]);
  }
  static bool Accepts(const ExternalCall& call) {
    const auto is_rank = [](uint64_t rank) { return rank <= 3; };
    return call.claim && is_rank(call.claim->convolution.spatial_rank) &&
           is_rank(call.claim->fft.rank) && is_rank(call.claim->attention.batch_rank) &&
           HasSoundAliases(call);
  }
  bool Accepts(const KeptCopy& kept) const {
    const auto lies_in = [&](Slot::Space space) { return plan_.slots[kept.source].space == space; };
    return SizeOf(kept.source) > 0 &&
           (lies_in(Slot::Space::kParameter) || lies_in(Slot::Space::kConstants)) &&
           SizeOf(kept.copy) > 0 && SizeOf(kept.must_fill) == 4 && SizeOf(kept.has_copy) == 1;
  }
  bool Accepts(const PooledConstant& constant) const {
    return IsWithin(constant.offset, std::ssize(constant.value.bytes()), plan_.constant_bytes);
  }
  bool Accepts(const Command& command) const {
    if (!AreSlots(command.slots)) return false;
    if (command.kind == Command::Kind::kCopy) {
      return command.slots.size() == 2 && SizeOf(command.slots[0]) <= SizeOf(command.slots[1]);
    }
    return command.kernel >= 0 &&
           (command.kind == Command::Kind::kDispatch ||
            (command.kind == Command::Kind::kClaim && command.kernel < plan_.claims.size()));
  }
  bool Accepts(const SegmentStep& step) const {
    return std::ranges::all_of(step.commands, [&](const Command& each) { return Accepts(each); });
  }
  bool Accepts(const LoopStep& step) const {
    const bool counts_trips =
        step.private_slots.empty() || (step.trip_count && SizeOf(step.private_slots[0]) == 4);
    return (step.trip_count || SizeOf(step.predicate) >= 1) && counts_trips &&
           std::ranges::all_of(step.private_slots,
                               [&](int32_t slot) {
                                 return SizeOf(slot) >= 0 &&
                                        plan_.slots[slot].space == Slot::Space::kArena;
                               }) &&
           std::ranges::all_of(step.swaps, [&](const auto& pair) {
             return SizeOf(pair.first) >= 0 && SizeOf(pair.first) == SizeOf(pair.second);
           });
  }
  bool Accepts(const BranchStep& step) const {
    return SizeOf(step.selector) >= 4 && !step.branches.empty();
  }
  bool Accepts(const HostTransferStep& step) const { return Hold(step.slots, step.shapes); }
  bool Accepts(const DeviceTransferStep& step) const {
    return plan_.communicates && Hold(step.slots, step.shapes);
  }
  bool Accepts(const CollectiveStep& step) const {
    return plan_.communicates && step.type < ElementType::kToken &&
           AreSlots({step.source, step.destination});
  }
  bool Accepts(const PlaceStep& step) const { return SizeOf(step.slot) == 4; }
  bool Accepts(const SeedStep& step) const { return SizeOf(step.slot) >= 0; }
  bool Accepts(const CallStep& step) const {
    const ExternalCall& call = *step.call;
    Shapes shapes = call.operands;
    shapes.insert(shapes.end(), call.results.begin(), call.results.end());
    return Hold(step.slots, shapes) && HasSoundAliases(call);
  }
  static bool HasSoundAliases(const ExternalCall& call) {
    if (call.aliases.size() % 2 != 0) return false;
    for (size_t i = 0; i < call.aliases.size(); i += 2) {
      const size_t result = call.aliases[i];
      const size_t operand = call.aliases[i + 1];
      if (result >= call.results.size() || operand >= call.operands.size() ||
          call.results[result].bytes() != call.operands[operand].bytes()) {
        return false;
      }
    }
    return true;
  }

  const Plan& plan_;
  const Signature& signature_;
};

}  // namespace

Encoder EncodeImage(const Image& image, const Fingerprint& key, const Program& program) {
  const std::map<Fingerprint, Literal> shared = LargeConstantsOf(program);
  std::vector<StoredConstant> constants;
  for (const auto& [offset, value] : image.plan.constants) {
    StoredConstant& stored = constants.emplace_back(offset, value);
    if (const Fingerprint hash = HashOfElements(value); shared.contains(hash)) stored.value = hash;
  }
  Plan plan = image.plan;
  RemoveLocations(plan);
  Encoder encoder;
  encoder(key, plan, *plan.labels, constants, image.kernel_count, image.code);
  return encoder;
}

absl::StatusOr<Image> DecodeImage(Decoder decoder, const Fingerprint& key, const Program& program) {
  Fingerprint stored_key;
  decoder(stored_key);
  if (stored_key != key) return absl::NotFoundError("the code is for another build or device");
  Image image;
  std::vector<StoredConstant> constants;
  Labels labels;
  decoder(image.plan, labels, constants, image.kernel_count, image.code);
  TENON_RETURN_IF_ERROR(decoder.Finish());
  image.plan.labels = std::make_shared<const Labels>(std::move(labels));

  const std::map<Fingerprint, Literal> shared = LargeConstantsOf(program);
  for (const auto& [offset, value] : constants) {
    const auto* hash = std::get_if<Fingerprint>(&value);
    if (hash != nullptr && !shared.contains(*hash)) return InvalidArgument("a constant is missing");
    image.plan.constants.push_back(
        {offset, hash != nullptr ? shared.at(*hash) : std::get<Literal>(value)});
  }
  if (!PlanChecker(image.plan, program.signature).IsSound()) {
    return InvalidArgument("the plan does not fit its slots or its program");
  }
  RestoreLocations(image.plan, program);
  return image;
}

}  // namespace tenon::store

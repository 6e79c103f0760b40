#include "core/kernel/gpu/feed.h"

#include "core/kernel/emit/elementwise.h"
#include "core/kernel/ir/reg_ops.h"

namespace tenon::gpu {

Supply::Supply(const FusionBody& body, Factor source)
    : factor(std::move(source)),
      order(ChooseReadOrder(
          body, factor,
          std::clamp(body.emitter.target.vector_bytes / ByteSize(factor.value.type()), 1,
                     16 / ByteSize(factor.value.type())))),
      is_copied_ahead(order.is_stored && body.emitter.target.copies_ahead) {}

Feed::Feed(Nest& nest, const Team& team, const Supply& supply, const Index& batch, int64_t lines,
           int64_t depth, int stages)
    : emitter_(nest.emitter),
      type_(supply.factor.value.type()),
      is_copied_ahead_(supply.is_copied_ahead),
      reader_(nest, team, supply.factor, supply.order, batch, lines, depth) {
  const bool along_depth = supply.order.along_depth;
  const int64_t pitch = PitchOfFactors(along_depth ? depth : lines, type_);
  stage_size_ = pitch * (along_depth ? lines : depth);
  first_stage_ = {nest.threads.group().Temporary(team, type_, stages * stage_size_),
                  along_depth ? pitch : 1, along_depth ? 1 : pitch};
}

SharedMatrix Feed::Stage(const Index& stage) const {
  SharedMatrix matrix = first_stage_;
  matrix.memory.offset = matrix.memory.offset + stage * stage_size_;
  return matrix;
}

void Feed::Fetch(const Index& stage, const Place& corner, Reg is_wanted) {
  Code& code = emitter_.code;
  const SharedMatrix matrix = Stage(stage);
  const Memory& memory = matrix.memory;
  for (int64_t trip = 0; trip < reader_.trips(); ++trip) {
    const auto source = is_copied_ahead_ ? reader_.Locate(trip, corner) : std::nullopt;
    if (!source) {
      waiting_.push_back({reader_.IsOwn(trip),
                          {memory.handle, memory.offset + matrix.PositionOf(reader_.LanesOf(trip))},
                          ToStorage(reader_.Read(trip, corner), type_)});
      continue;
    }
    const Reg to = emitter_.math.ToReg(memory.offset + matrix.PositionOf(reader_.StartOf(trip)));
    code.If(reader_.IsOwn(trip), [&] {
      code.CopyAhead(StorageType(type_), memory.handle, to, source->memory.handle,
                     emitter_.math.ToReg(source->memory.offset), source->is_inside & is_wanted);
    });
  }
}

void Feed::Publish() {
  for (const Waiting& each : std::exchange(waiting_, {})) {
    emitter_.code.If(each.is_own,
                     [&] { emitter_.Store(each.destination, StorageType(type_), 0, each.value); });
  }
}

// A stage is filled again on the trip after its use, so that one barrier both keeps writers away
// from readers and shows the next slab.
void ForEachSlab(Emitter& emitter, const std::vector<Stream>& streams, int64_t count, int stages,
                 const std::function<void(const Index&, const Index&)>& use) {
  Code& code = emitter.code;
  IndexMath& math = emitter.math;
  const bool copies = emitter.target.copies_ahead;
  const auto fetch = [&](const Index& wanted) {
    const Index slab = math.Clamp(wanted, {0, count - 1});
    for (const Stream& stream : streams) {
      stream.feed->Fetch(math.DivMod(wanted, stages).second,
                         {stream.first.line + slab * stream.advance.line.constant,
                          stream.first.step + slab * stream.advance.step.constant},
                         math.IsWithin(wanted, {0, count - 1}));
    }
    if (copies) code.BatchCopies();
  };
  const auto publish = [&] {
    for (const Stream& stream : streams) stream.feed->Publish();
  };
  emitter.For(0, stages - 1, [&](const Index& slab) {
    fetch(slab);
    publish();
  });
  emitter.For(0, count, [&](const Index& slab) {
    if (copies) code.AwaitCopies(count >= stages ? stages - 2 : 0);
    code.Barrier();
    if (count >= stages) fetch(slab + (stages - 1));
    use(slab, math.DivMod(slab, stages).second);
    publish();
  });
  if (copies) code.AwaitCopies(0);
}

}  // namespace tenon::gpu

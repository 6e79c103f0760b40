// The rules about memory, transfers and segments.
#include <cfenv>
#include <future>

#include "conform/suite/suite.h"

namespace tenon::test {
namespace {

using enum ElementType;

constexpr int kCount = 64;

// Bytes with no short period.
std::string Noise(size_t size, uint32_t seed = 0) {
  std::string bytes(size, 0);
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(((i + seed) * 2654435761U) >> 13);
  return bytes;
}

Command Step(int32_t from, int32_t to) { return {TENON_COMMAND_DISPATCH, {from, to}, kCount}; }

TenonProgram* LoadIncrement(Device& device) {
  return device.Load(device.Compile({Increment(device)}).code);
}

void CheckAllocations(Device& device) {
  std::map<int, TenonBinding> live;
  for (int i = 0; i < 60; ++i) {
    live[i] = device.Upload(Noise(i % 10 == 9 ? 300000 + i : 1 + i * i % 517, i));
    if (i % 3 == 2) device.Free(live.extract(i - 1).mapped().memory);
  }
  for (const auto& [i, range] : live) {
    RequireEqual(device.Download<std::string>(range), Noise(range.size, i),
                 absl::StrCat("allocation ", i, ", of ", range.size, " bytes"));
  }
}

// Calls `check` with ranges of many offsets and sizes, and the bytes of the memory around them.
void ForEachRange(Device& device,
                  const std::function<void(const TenonBinding&, std::string& whole)>& check) {
  for (const uint64_t size : {1, 3, 4, 64, 1001, 2400001}) {
    for (const uint64_t offset : {0, 1, 6, 256}) {
      if (size > 10000 && offset != 6) continue;
      std::string whole = Noise(offset + size + 32);
      const TenonBinding memory = device.Upload(whole);
      check({memory.memory, offset, size}, whole);
      RequireEqual(device.Download<std::string>(memory), whole,
                   absl::StrCat("the memory around ", size, " bytes at offset ", offset));
      device.Free(memory.memory);
    }
  }
}

void AddMemoryCases(Suite& suite) {
  suite.AddRule(Rule::kAllocation, "never_overlaps", CheckAllocations);
  suite.AddRule(Rule::kTransfers, "write", [](Device& device) {
    ForEachRange(device, [&](const TenonBinding& range, std::string& whole) {
      const std::string part = Noise(range.size + 32, 77);
      device.Write(range, &part[1]);
      whole.replace(range.offset, range.size, part, 1, range.size);
    });
  });
  suite.AddRule(Rule::kTransfers, "read", [](Device& device) {
    ForEachRange(device, [&](const TenonBinding& range, const std::string& whole) {
      std::string host(range.size + 32, '#');
      std::string expected = host;
      device.Read(range, &host[15]);
      expected.replace(15, range.size, whole, range.offset, range.size);
      RequireEqual(host, expected, absl::StrCat("the host's bytes around a read of ", range.size));
    });
  });
  suite.AddRule(Rule::kCopy, "ranges", [](Device& device) {
    TenonProgram* program = device.Load(device.Compile({}).code);
    ForEachRange(device, [&](const TenonBinding& range, std::string& whole) {
      const std::string source = Noise(range.size + 32, 77);
      const TenonBinding from = {device.Upload(source).memory, 3, range.size};
      device.Wait(device.Issue(program, {{TENON_COMMAND_COPY, {1, 0}}}, {range, from}));
      whole.replace(range.offset, range.size, source, 3, range.size);
    });
  });
  suite.AddRule(Rule::kCopy, "within_one_memory", [](Device& device) {
    const TenonBinding whole = device.Upload(Counting(6));
    device.Execute(device.Compile({}).code, {TENON_COMMAND_COPY},
                   {{whole.memory, 12, 12}, {whole.memory, 0, 12}});
    RequireEqual(device.Download<Ints>(whole), {3, 4, 5, 3, 4, 5}, "the memory");
  });
}

void AddDispatchCases(Suite& suite) {
  suite.AddRule(Rule::kDispatch, "each_task_once", [](Device& device) {
    const Function kernel = device.Kernel(1, [](Code& code) {
      code.Store(code.Binding(0), code.Task(), code.Load(kI32, code.Binding(0), code.Task()) + 1);
    });
    for (const int tasks : {1, 7, 70001}) {
      Ints values = Counting(tasks);
      device.Run({kernel}, {BytesOf(values)}, tasks);
      RequireEqual(values, Counting(tasks, 1), absl::StrCat("after ", tasks, " tasks"));
    }
  });
  suite.AddRule(Rule::kDispatch, "slots", [](Device& device) {
    // Bindings 1 and 2 are one slot, and binding 3 is empty.
    const Function sum = device.Kernel(4, [](Code& code) {
      const auto load = [&](int i) { return code.Load(kI32, code.Binding(i), code.Int(0)); };
      code.Store(code.Binding(0), code.Int(0), load(1) + load(2));
    });
    const TenonBinding whole = device.Upload(Counting(kCount));
    TenonProgram* program = device.Load(device.Compile({Increment(device), sum}).code);
    device.Wait(device.Issue(program, {{TENON_COMMAND_DISPATCH, {2, 0, 0, 1}, 1, 1}},
                             {{whole.memory, 128, 4}, {}, {whole.memory, 64, 4}}));
    Ints expected = Counting(kCount);
    expected[16] = 2 * expected[32];
    RequireEqual(device.Download<Ints>(whole), expected, "the memory");
  });
  suite.AddRule(Rule::kDispatch, "many_bindings", [](Device& device) {
    constexpr int kBindings = 300;
    Ints values(kBindings);
    std::vector<Bytes> buffers;
    for (int i = 0; i < kBindings; ++i) buffers.push_back(BytesOf(values).subspan(4 * i, 4));
    const auto number = [](Code& code) {
      for (int i = 0; i < kBindings; ++i)
        code.Store(code.Binding(i), code.Int(0), code.Int(i + 1, kI32));
    };
    device.Run({device.Kernel(kBindings, number)}, buffers);
    RequireEqual(values, Counting(kBindings, 1), "the bindings");
  });
  suite.AddRule(Rule::kBounds, "narrow_stores", [](Device& device) {
    const Function kernel = device.Kernel(
        1, [](Code& code) { code.Store(code.Binding(0), code.Task(), Cast(code.Task(), kU8)); });
    std::vector<uint8_t> bytes(5);
    device.Run({kernel}, {BytesOf(bytes)}, 5);
    RequireEqual(bytes, {0, 1, 2, 3, 4}, "the bytes");
  });
  suite.AddRule(Rule::kBounds, "masked_lanes", [](Device& device) {
    if (device.description().vector_bytes == 0) throw Skip("the device has no vectors");
    constexpr int kFar = 1 << 28;
    const Function kernel = device.Kernel(2, [](Code& code) {
      const Reg offsets = code.Load(kI32, code.Binding(0), code.Int(0), 4);
      const Reg mask = Lt(offsets, 4);
      code.Store(code.Binding(1), code.Int(0),
                 code.Load(kI32, code.Binding(0), code.Int(0), 4, kFar, mask) +
                     code.Gather(kI32, code.Binding(0), code.Int(0), offsets, mask));
    });
    Ints input = {1, kFar, kFar + 1, kFar + 2};
    Ints output(4, -1);
    device.Run({kernel}, {BytesOf(input), BytesOf(output)});
    RequireEqual(output, {kFar + 1, 0, 0, 0}, "the lanes");
  });
}

// Two arrays that increment each other.
struct Relay {
  explicit Relay(Device& device, TenonProgram* program)
      : device(device),
        program(program),
        slots({device.Upload(Counting(kCount)), device.Upload(Ints(kCount))}) {}

  TenonFence* Issue() {
    const int32_t from = steps++ % 2;
    return device.Issue(program, {Step(from, 1 - from)}, slots);
  }
  void Check() const {
    RequireEqual(device.Download<Ints>(slots[steps % 2]), Counting(kCount, steps),
                 absl::StrCat("after ", steps, " segments"));
  }

  Device& device;
  TenonProgram* program;
  std::vector<TenonBinding> slots;
  int steps = 0;
};

void AddOrderCases(Suite& suite) {
  suite.AddRule(Rule::kOrder, "commands", [](Device& device) {
    const std::vector slots = {device.Upload(Counting(kCount)), device.Upload(Ints(kCount)),
                               device.Upload(Ints(kCount))};
    const Command copy = {TENON_COMMAND_COPY, {1, 2}};
    device.Wait(device.Issue(LoadIncrement(device),
                             {Step(0, 1), copy, Step(2, 0), Step(0, 1), copy, Step(2, 1)}, slots));
    RequireEqual(device.Download<Ints>(slots[1]), Counting(kCount, 4), "after six commands");
  });
  suite.AddRule(Rule::kOrder, "segments", [](Device& device) {
    Relay relay(device, LoadIncrement(device));
    std::vector<TenonFence*> fences(300);
    for (TenonFence*& fence : fences) fence = relay.Issue();
    for (auto fence = fences.rbegin(); fence != fences.rend(); ++fence) device.Wait(*fence);
    relay.Check();
  });
  suite.AddRule(Rule::kFences, "of_an_empty_segment", [](Device& device) {
    Relay relay(device, LoadIncrement(device));
    TenonFence* earlier = relay.Issue();
    device.Wait(device.Issue(relay.program, {}, {}));
    relay.Check();
    device.Wait(earlier);
  });
  suite.AddRule(Rule::kFences, "on_another_thread", [](Device& device) {
    Relay relay(device, LoadIncrement(device));
    TenonFence* fence = relay.Issue();
    std::async(std::launch::async, [&] { device.Wait(fence); }).get();
    relay.Check();
  });
  suite.AddRule(Rule::kFree, "while_in_use", [](Device& device) {
    TenonProgram* program = LoadIncrement(device);
    for (int round = 0; round < 8; ++round) {
      const std::vector slots = {device.Upload(Counting(kCount, round)),
                                 device.Upload(Ints(kCount)), device.Upload(Ints(kCount))};
      TenonFence* fence = device.Issue(program, {Step(0, 1), Step(1, 2)}, slots);
      device.Free(slots[0].memory);
      device.Free(slots[1].memory);
      const Ints fresh(kCount, -7);
      const std::vector later = {device.Upload(fresh), device.Upload(fresh)};
      device.Wait(fence);
      RequireEqual(device.Download<Ints>(slots[2]), Counting(kCount, round + 2), "the result");
      for (const TenonBinding& range : later) {
        RequireEqual(device.Download<Ints>(range), fresh, "a later allocation");
      }
    }
  });
}

void OnFourThreads(const std::function<void()>& work) {
  std::vector<std::future<void>> threads(4);
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);
  for (std::future<void>& thread : threads) thread.get();
}

void AddThreadCases(Suite& suite) {
  suite.AddRule(Rule::kThreads, "one_program", [](Device& device) {
    TenonProgram* program = LoadIncrement(device);
    OnFourThreads([&] {
      for (int round = 0; round < 10; ++round) {
        Relay relay(device, program);
        for (int step = 0; step < 10; ++step) device.Wait(relay.Issue());
        relay.Check();
        for (const TenonBinding& slot : relay.slots) device.Free(slot.memory);
      }
    });
  });
  suite.AddRule(Rule::kThreads, "compile_and_load", [](Device& device) {
    OnFourThreads([&] {
      for (int round = 0; round < 3; ++round) {
        Relay relay(device, LoadIncrement(device));
        device.Wait(relay.Issue());
        relay.Check();
        device.Unload(relay.program);
      }
    });
  });
  suite.AddRule(Rule::kThreads, "allocate",
                [](Device& device) { OnFourThreads([&] { CheckAllocations(device); }); });
  suite.AddRule(Rule::kFloatMode, "of_the_caller", [](Device& device) {
    const Column one = {kF32, {EncodeFloat(kF32, 1)}};
    std::fesetround(FE_UPWARD);
    const Words sum = device.Map({one}, kF32, [](const Regs& r) { return r[0] + 0x1p-30; });
    const volatile float tiny = 0x1p-30F;
    Require(1 + tiny > 1, "the caller's rounding mode was changed");
    Require(sum == one.bits, "a kernel rounded in the caller's mode");
  });
  suite.AddRule(Rule::kFloatMode, "of_the_opener", [plugin = suite.plugin](Device& /*first*/) {
    const Column one = {kF32, {EncodeFloat(kF32, 1)}};
    std::fesetround(FE_UPWARD);
    Device device(plugin);
    std::fesetround(FE_TONEAREST);
    Require(device.Map({one}, kF32, [](const Regs& r) { return r[0] + 0x1p-30; }) == one.bits,
            "a kernel rounded in the mode of the thread that opened the backend");
  });
}

}  // namespace

void AddWorkCases(Suite& suite) {
  AddMemoryCases(suite);
  AddDispatchCases(suite);
  AddOrderCases(suite);
  AddThreadCases(suite);
}

}  // namespace tenon::test

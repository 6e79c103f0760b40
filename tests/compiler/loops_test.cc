// What the passes and the plan make of loops. That their results are right is for
// tests/python/test_mapped_loops.py and the property tests.
#include <algorithm>

#include "core/ir/rewrite.h"
#include "tests/compiler/support.h"

namespace tenon::test {
namespace {

constexpr ElementType kF32 = ElementType::kF32;

Plan Compile(const Program& program, const Target& target = kVectorTarget) {
  return Must(CompileToPlan(program, target, {.verify_each_pass = true}));
}

// 0 if threads share no loop.
int64_t SharedTrips(const Plan& plan) {
  int64_t trips = 0;
  ForEachStep(plan.steps, [&](const Step& step) {
    const auto* loop = std::get_if<LoopStep>(&step.action);
    if (loop != nullptr && !loop->private_slots.empty()) trips = loop->trip_count.value_or(0);
  });
  return trips;
}

Program Repeated(const Dims& dims, const std::function<Tensor(Tensor i, Tensor x)>& step) {
  return Build({{kF32, dims}}, [&](const Tensors& x) {
    return CountedLoop(100, x,
                       [&](Tensor i, const Tensors& now) { return Tensors{step(i, now[0])}; });
  });
}

Tensor Normalised(Tensor x, int64_t axis) {
  const Tensor sums = Reduce(Apply(Opcode::kTanh, {x}), Opcode::kAdd, {axis});
  return x / Broadcast(sums, x.dims(), {1 - axis});
}

Tensor WithRow(Tensor x, Tensor i, Tensor row) {
  return DynamicUpdateSlice(x, row, {i, SplatLike(i, 0)});
}

Tensor RowOf(Tensor x, Tensor i) { return DynamicSlice(x, {i, SplatLike(i, 0)}, {1, x.dims()[1]}); }

Tensor RowOfOnes(Tensor x) { return Splat(*x.builder, {kF32, {1, x.dims()[1]}}, 1); }

// Whether the whole run moves no more than a few copies of such an array.
bool TouchesOnlyRows(const Plan& plan, const Dims& dims) {
  return plan.bytes_accessed < 8.0 * static_cast<double>(Shape{kF32, dims}.bytes());
}

TEST(Tiles, IndependentRowsRunTheirWholeLoopApart) {
  const Program program = Repeated({48, 200}, [](Tensor, Tensor x) { return Normalised(x, 1); });
  EXPECT_GE(SharedTrips(Compile(program)), 2);
  EXPECT_EQ(SharedTrips(Compile(program, kGpuTarget)), 0);
}

TEST(Tiles, DoNotDependOnTheNumberOfThreads) {
  const Program program = Repeated({48, 200}, [](Tensor, Tensor x) { return Normalised(x, 1); });
  EXPECT_EQ(SharedTrips(Compile(program, {.parallel_units = 1, .vector_bytes = 32})),
            SharedTrips(Compile(program, {.parallel_units = 64, .vector_bytes = 32})));
}

TEST(Tiles, AreNotCutWhereRowsAndColumnsMeet) {
  const auto step = [](Tensor, Tensor x) { return Normalised(Normalised(x, 0), 1); };
  EXPECT_EQ(SharedTrips(Compile(Repeated({48, 200}, step))), 0);
}

TEST(Tiles, AreNotWorthItForLittleWork) {
  EXPECT_EQ(SharedTrips(Compile(Repeated({4, 4}, [](Tensor, Tensor x) { return x * x; }))), 0);
}

TEST(Tiles, AMapSharesItsTripsUnlessOneReadsAnother) {
  const auto map = [](bool reads_results) {
    return Build({{kF32, {100, 2000}}}, [&](const Tensors& x) {
      const auto trip = [&](Tensor i, const Tensors& now) {
        const Tensor row = reads_results ? RowOf(now[1], i - 1) : RowOf(now[0], i);
        return Tensors{now[0], WithRow(now[1], i, Normalised(row, 1))};
      };
      return Tensors{CountedLoop(100, {x[0], x[0] + 1}, trip)[1]};
    });
  };
  EXPECT_GE(SharedTrips(Compile(map(false))), 2);
  EXPECT_EQ(SharedTrips(Compile(map(true))), 0);
}

TEST(Tiles, DoNotMultiplyTheMemoryOfStateThatMembersShare) {
  const Program program = Build({{kF32, {1024, 64}}, {kF32, {10'000, 100}}}, [](const Tensors& x) {
    return CountedLoop(1000, x, [](Tensor i, const Tensors& now) {
      return Tensors{Normalised(now[0], 1), WithRow(now[1], i, RowOfOnes(now[1]))};
    });
  });
  EXPECT_LT(Compile(program).arena_bytes, 32 << 20);
}

TEST(Tiles, AMapWithLargeArraysStaysOnOneThread) {
  const Program program = Build({{kF32, {10'000, 100}}, {kF32, {100, 100}}}, [](const Tensors& x) {
    const auto trip = [](Tensor i, const Tensors& now) {
      const Tensor changed = CountedLoop(500, {now[0]}, [](Tensor j, const Tensors& large) {
        return Tensors{WithRow(large[0], j, Normalised(RowOf(large[0], j + 1), 1))};
      })[0];
      return Tensors{now[0], WithRow(now[1], i, RowOf(changed, i))};
    };
    return Tensors{CountedLoop(100, x, trip)[1]};
  });
  EXPECT_EQ(SharedTrips(Compile(program)), 0);
}

TEST(Tiles, ALoopThatChangesATokenCompiles) {
  const Program program =
      Build({{kF32, {1024, 64}}, {ElementType::kToken, {}}}, [](const Tensors& x) {
        return CountedLoop(100, x, [](Tensor, const Tensors& now) {
          return Tensors{Normalised(now[0], 1), Emit(Opcode::kAfterAll, {now[1]})[0]};
        });
      });
  EXPECT_EQ(SharedTrips(Compile(program)), 0);
}

TEST(Lanes, ABatchOfShortRowsBecomesTheLastAxis) {
  const auto step = [](Tensor, Tensor x) {
    return Concatenate({SliceAxis(x, 1, 1, 3), SliceAxis(x, 1, 0, 1)}, 1) * Reverse(x, {1});
  };
  const auto has_rows_of = [&](const Dims& dims, int64_t size) {
    return HasOp(*Optimized(Repeated(dims, step)), [&](const Op& op) {
      return op.opcode == Opcode::kConcatenate && op.shape().dims.back() == size;
    });
  };
  EXPECT_TRUE(has_rows_of({16, 3}, 16));
  EXPECT_TRUE(has_rows_of({2, 3}, 3));
}

TEST(Updates, ASelectBetweenAnArrayAndItsUpdateTouchesOneRow) {
  const Dims dims = {5000, 3};
  const auto step = [](Tensor i, Tensor x) {
    return Select(Broadcast(Eq(i % 3, 0), x.dims()), WithRow(x, i, RowOfOnes(x)), x);
  };
  EXPECT_TRUE(TouchesOnlyRows(Compile(Repeated(dims, step)), dims));
  EXPECT_TRUE(TouchesOnlyRows(Compile(Repeated(dims, step), kGpuTarget), dims));
}

TEST(Updates, ABranchChangesItsOperandInPlace) {
  const Dims dims = {5000, 3};
  const Plan plan = Compile(Repeated(dims, [](Tensor i, Tensor x) {
    const Shapes shapes = {i.shape(), x.shape()};
    const Region keep =
        MakeRegion(*x.builder, shapes, [](const Tensors& in) { return Tensors{in[1]}; });
    const Region change = MakeRegion(*x.builder, shapes, [](const Tensors& in) {
      return Tensors{WithRow(in[1], in[0], RowOfOnes(in[1]))};
    });
    return Emit(Opcode::kCase, {i % 3, i, x}, {}, {keep, change})[0];
  }));
  EXPECT_TRUE(TouchesOnlyRows(plan, dims));
  EXPECT_LT(plan.arena_bytes, 1000);
}

TEST(Updates, ATotalTakesMostlyZeroTermsRowByRow) {
  const Dims dims = {5000, 3};
  const Program program = Build({{kF32, {1, 3}}}, [&](const Tensors& row) {
    const auto trip = [](Tensor i, const Tensors& now) {
      const Tensor zeros = SplatLike(now[0], 0);
      return Tensors{now[0] + (WithRow(zeros, i, now[1]) + WithRow(zeros, i + 1, now[1])), now[1]};
    };
    return Tensors{CountedLoop(100, {Splat(*row[0].builder, {kF32, dims}, 0), row[0]}, trip)[0]};
  });
  EXPECT_TRUE(TouchesOnlyRows(Compile(program), dims));
}

TEST(Updates, AStackIsFilledFirstOnlyIfTheLoopLeavesSomeOfIt) {
  const auto fills = [](int64_t rows) {
    const Plan plan = Compile(Build({{kF32, {1, 100}}}, [&](const Tensors& row) {
      const auto trip = [](Tensor i, const Tensors& now) {
        return Tensors{WithRow(now[0], 49 - i, now[1]), now[1] * now[1]};
      };
      return Tensors{
          CountedLoop(50, {Splat(*row[0].builder, {kF32, {rows, 100}}, 0), row[0]}, trip)[0]};
    }));
    return std::ranges::any_of(
        plan.functions, [](const Function& kernel) { return kernel.name.starts_with("constant"); });
  };
  EXPECT_FALSE(fills(50));
  EXPECT_TRUE(fills(51));
}

}  // namespace
}  // namespace tenon::test

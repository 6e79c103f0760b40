// The opcodes for matrix units, and those that feed them.
#include "conform/suite/suite.h"
#include "conform/suite/values.h"
#include "core/kernel/emit/elementwise.h"

namespace tenon::test {
namespace {

using enum ElementType;

// Two subgroups, so that each must find its own place.
constexpr int kSubgroups = 2;

// A matrix for each subgroup, with a gap of 16 bytes after each row or column.
struct Matrices {
  Matrices(ElementType type, int64_t rows, int64_t columns, bool is_by_columns)
      : type(type),
        pitch((is_by_columns ? rows : columns) + 16 / ByteSize(type)),
        row_stride(is_by_columns ? 1 : pitch),
        column_stride(is_by_columns ? pitch : 1),
        size(pitch * (is_by_columns ? columns : rows)) {}

  int64_t PositionOf(int64_t subgroup, int64_t row, int64_t column) const {
    return subgroup * size + row * row_stride + column * column_stride;
  }
  int64_t bytes() const { return kSubgroups * size * ByteSize(type); }

  ElementType type;
  int64_t pitch;
  int64_t row_stride;
  int64_t column_stride;
  int64_t size;
};

// Small integers of both signs, whose sums are exact in any order.
int64_t FactorAt(int64_t position, int seed) { return (position * position / 3 + seed) % 23 - 11; }

std::vector<std::byte> FactorsFor(const Matrices& matrices, int seed) {
  Words words;
  for (int64_t i = 0; i < kSubgroups * matrices.size; ++i) {
    const int64_t value = FactorAt(i, seed);
    const ElementType format = matrices.type == kTF32 ? kF32 : matrices.type;
    words.push_back(IsFloat(format) ? EncodeFloat(format, static_cast<double>(value)) : value);
  }
  return Pack({StorageType(matrices.type), words}, words.size());
}

void CopyWords(Code& code, Reg thread, int threads, Reg from, Reg to, int64_t bytes) {
  code.For(thread, code.Int(bytes / 4), threads,
           [&](Reg i) { code.Store(to, i, code.Load(kU32, from, i)); });
  code.Barrier();
}

// Each subgroup adds its product twice to totals of 5.
void CheckProduct(Device& device, int number, bool is_left_by_columns, bool is_right_by_columns) {
  const TenonMatrixShape shape = device.description().matrix_shapes[number];
  const int width = device.description().subgroup_size;
  const int threads = std::min(kSubgroups * width, device.description().max_group_size);
  const auto type = static_cast<ElementType>(shape.factor_type);
  const Matrices left(type, shape.rows, shape.depth, is_left_by_columns);
  const Matrices right(type, shape.depth, shape.columns, is_right_by_columns);
  const Matrices sums(IsFloat(type) ? kF32 : kI32, shape.rows, shape.columns, false);
  if (left.bytes() + right.bytes() + sums.bytes() > device.description().shared_bytes) {
    throw Skip("the matrices do not fit shared memory");
  }
  const Function kernel = device.GroupKernel(3, threads, [&](Code& code, Reg thread) {
    int64_t offset = 0;
    Regs shared;
    for (const Matrices* each : {&left, &right, &sums}) {
      shared.push_back(code.Shared(std::exchange(offset, offset + each->bytes()), each->bytes()));
      const auto binding = static_cast<int>(shared.size()) - 1;
      CopyWords(code, thread, threads, code.Binding(binding), shared.back(), each->bytes());
    }
    const auto start = [&](const Matrices& each) { return thread / width * code.Int(each.size); };
    const Reg a =
        code.MatrixLoad(number, true, shared[0], start(left), left.row_stride, left.column_stride);
    const Reg b = code.MatrixLoad(number, false, shared[1], start(right), right.row_stride,
                                  right.column_stride);
    const Reg totals =
        code.Variable(code.Widen(code.Int(5, sums.type), shape.rows * shape.columns / width));
    code.For(code.Int(0), code.Int(2), 1,
             [&](Reg) { code.Set(totals, code.MatrixMultiply(number, code.Get(totals), a, b)); });
    code.MatrixStore(number, shared[2], start(sums), sums.row_stride, code.Get(totals));
    code.Barrier();
    CopyWords(code, thread, threads, shared[2], code.Binding(2), sums.bytes());
  });
  Ints actual(kSubgroups * sums.size, -1);
  Ints expected = actual;
  for (int i = 0; i < threads / width * shape.rows * shape.columns; ++i) {
    const int subgroup = i / shape.columns / shape.rows;
    const int row = i / shape.columns % shape.rows;
    const int column = i % shape.columns;
    int64_t sum = 5;
    for (int step = 0; step < shape.depth; ++step) {
      sum += 2 * FactorAt(left.PositionOf(subgroup, row, step), 1) *
             FactorAt(right.PositionOf(subgroup, step, column), 2);
    }
    expected[sums.PositionOf(subgroup, row, column)] =
        static_cast<int32_t>(IsFloat(type) ? EncodeFloat(kF32, static_cast<double>(sum)) : sum);
  }
  std::vector<std::byte> lefts = FactorsFor(left, 1);
  std::vector<std::byte> rights = FactorsFor(right, 2);
  device.Run({kernel}, {lefts, rights, BytesOf(actual)});
  RequireEqual(actual, expected, "the bits of the totals, with the gaps between their rows");
}

// Three batches, of which the second is empty. The last is awaited after the first has been read.
void CheckCopies(Device& device, ElementType type) {
  constexpr int kThreads = 128, kBytes = 16 * kThreads;
  const int lanes = 16 / ByteSize(type);
  const Function kernel = device.GroupKernel(2, kThreads, [&](Code& code, Reg thread) {
    const Reg shared = code.Shared(0, int64_t{2} * kBytes);
    const auto copy = [&](int half, Reg condition) {
      // The source of a copy that is not made lies far outside.
      const Reg source = Select(condition, thread + half * kThreads, code.Int(int64_t{1} << 30));
      code.CopyAhead(type, shared, (thread + half * kThreads) * lanes, code.Binding(0),
                     source * lanes, condition);
      code.BatchCopies();
    };
    const auto show = [&](int half, int spared) {
      code.AwaitCopies(spared);
      code.Barrier();
      for (int word = 0; word < 4; ++word) {
        const Reg at = thread + (half * 4 + word) * kThreads;
        code.Store(code.Binding(1), at, code.Load(kU32, shared, at));
      }
    };
    copy(0, code.Int(1, kBool));
    code.BatchCopies();
    copy(1, Ne(thread % 3, 0));
    show(0, 2);
    show(1, 0);
  });
  Ints source = Counting(2 * kBytes / 4, 1);
  Ints expected = source;
  for (int i = 0; i < kBytes / 4; ++i) {
    if (i / 4 % 3 == 0) expected[kBytes / 4 + i] = 0;
  }
  Ints actual(source.size(), -1);
  device.Run({kernel}, {BytesOf(source), BytesOf(actual)});
  RequireEqual(actual, expected, "the words that arrived");
}

void CheckRoundingToBf16(Device& device, int lanes) {
  Words floats;
  Words expected;
  for (const double x : {1.0, -2.5, 1 + 0x3p-8, 1 + 0x1p-8, 1 + 0x1.01p-8, 0.1, 0x1.ffp127, -0.0,
                         0x3p-134, 0x1p-149}) {
    if (device.description().deviations != 0 && !(std::abs(x) > 1e-30 && x < 1e30)) continue;
    floats.push_back(EncodeFloat(kF32, x));
    expected.push_back(EncodeFloat(kBF16, x));
  }
  const auto narrow = [](const Regs& r) { return Bitcast(Cast(r[0], kBF16), kU16); };
  RequireEqual(device.Map({{kF32, floats}}, kU16, narrow, lanes), expected, "the bits of bf16");
}

}  // namespace

void AddMatrixCases(Suite& suite) {
  const TenonDeviceDescription& description = suite.description;
  if (description.converts_bf16 != 0) suite.AddOpcode("convert", kBF16, CheckRoundingToBf16);
  for (const ElementType type : {kU8, kU16, kU32}) {
    if (description.copies_ahead == 0) break;
    suite.Add(absl::StrCat("opcode/group/copy_ahead/", TypeName(type)), Rule::kOpcodes,
              [=](Device& device) { CheckCopies(device, type); });
  }
  for (int number = 0; number < TENON_MAX_MATRIX_SHAPES; ++number) {
    const TenonMatrixShape& shape = description.matrix_shapes[number];
    if (shape.factor_type == 0) break;
    for (const int layouts : {0, 1, 2, 3}) {
      const auto name = [&](int bit) { return (layouts & bit) != 0 ? "columns" : "rows"; };
      suite.Add(absl::StrCat("opcode/group/matrix/", number, "/", name(1), "_by_", name(2)),
                Rule::kOpcodes, [=](Device& device) {
                  CheckProduct(device, number, (layouts & 1) != 0, (layouts & 2) != 0);
                });
    }
  }
}

}  // namespace tenon::test

#include "core/kernel/ir/index.h"

#include <gtest/gtest.h>

namespace tenon {
namespace {

class IndexTest : public testing::Test {
 protected:
  Index Below(int64_t count) {
    return math_.Variable(code_.Argument(arguments_++), {0, count - 1});
  }

  Code code_;
  IndexMath math_{code_};
  int arguments_ = 0;
};

TEST_F(IndexTest, FlatteningUndoesUnflattening) {
  const Dims dims = {5, 1, 7, 3};
  const Index position = Below(26) * 4 + math_.Lane(4);
  EXPECT_EQ(math_.Flatten(math_.Unflatten(position, dims), dims), position);
}

TEST_F(IndexTest, LanesThatStayInARowAreContiguous) {
  const Indices indices = math_.Unflatten(Below(80) * 8 + math_.Lane(8), Dims{10, 64});
  EXPECT_EQ(math_.LanesOf(indices[0]), 1);
  EXPECT_EQ(math_.ToAddress(indices[1]).stride, 1);
}

TEST_F(IndexTest, DivisionRoundsDown) {
  EXPECT_EQ(math_.DivMod(-7, 3), std::pair(Index(-3), Index(2)));
  const Index row = Below(9);
  const Index column = Below(4);
  EXPECT_EQ(math_.DivMod(row * 4 - column - 1, 4), std::pair(row - 1, 3 - column));
}

}  // namespace
}  // namespace tenon

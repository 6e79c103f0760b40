#if __has_include(<nccl.h>)

#include <nccl.h>

#include "fixture.h"

namespace {

class Nccl : public Standin {
 protected:
  void SetUp() override {
    Standin::SetUp();
    ncclUniqueId id;
    ASSERT_EQ(ncclGetUniqueId(&id), ncclSuccess);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    for (const int rank : {1, 0}) {
      EXPECT_OK(cuCtxSetCurrent(rank == 0 ? context_ : other_context_));
      streams_[rank] = NewStream();
      EXPECT_EQ(ncclCommInitRankConfig(&comms_[rank], 2, id, rank, &config), ncclInProgress);
    }
    for (const int rank : {0, 1}) EXPECT_EQ(State(rank), ncclSuccess);
  }
  void TearDown() override {
    for (ncclComm_t comm : comms_) EXPECT_EQ(ncclCommAbort(comm), ncclSuccess);
    Standin::TearDown();
  }

  ncclResult_t State(int rank) {
    ncclResult_t state = ncclInternalError;
    EXPECT_EQ(ncclCommGetAsyncError(comms_[rank], &state), ncclSuccess);
    return state;
  }
  ncclResult_t Sum(int rank, size_t count, CUstream stream) {
    return ncclAllReduce(nullptr, nullptr, count, ncclInt32, ncclSum, comms_[rank], stream);
  }

  ncclComm_t comms_[2] = {};
  CUstream streams_[2] = {};
};

TEST_F(Nccl, RanksMustMakeTheSameCalls) {
  EXPECT_EQ(Sum(0, 1, streams_[0]), ncclInProgress);
  EXPECT_EQ(Sum(1, 2, streams_[1]), ncclInvalidUsage);
  EXPECT_EQ(State(0), ncclInvalidUsage);
}

TEST_F(Nccl, AStreamMustBeOfTheRanksDevice) {
  EXPECT_EQ(Sum(0, 1, streams_[1]), ncclInProgress);
  EXPECT_EQ(Sum(1, 1, streams_[1]), ncclUnhandledCudaError);
}

TEST_F(Nccl, SendsOutsideAGroupWaitForEachOther) {
  for (const int rank : {0, 1})
    ncclSend(nullptr, 1, ncclInt32, 1 - rank, comms_[rank], streams_[rank]);
  EXPECT_EQ(State(0), ncclInProgress);
  EXPECT_EQ(ncclRecv(nullptr, 1, ncclInt32, 1, comms_[0], streams_[0]), ncclInvalidUsage);
}

TEST_F(Nccl, GroupsMustBalance) { EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage); }

}  // namespace

#endif

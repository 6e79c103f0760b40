// The Vulkan plugin with the habits of drivers other than the machine's.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstring>
#include <filesystem>

#include "conform/direct/device.h"
#include "tests/plugins/gpu_helpers.h"
#include "tests/vulkan/loader/disguise.h"

namespace tenon::test {
namespace {

using enum ElementType;
using testing::ElementsAre;

std::string LoaderPath() {
  return std::filesystem::canonical("/proc/self/exe").replace_filename("libdisguising_loader.so");
}

Disguise& DisguiseOfLoader() {
  static void* const loader = dlopen(LoaderPath().c_str(), RTLD_NOW);
  return *reinterpret_cast<decltype(&TheDisguise)>(dlsym(loader, "TheDisguise"))();
}

class OtherDrivers : public testing::Test {
 protected:
  void SetUp() override {
    const Device plain("vulkan");
    if (!plain.is_present()) GTEST_SKIP() << plain.plugin().why_no_devices(plain.backend());
    device_count_ = CountDevices(plain);
    disguise_ = {};
  }

  static Device Open(Device::Options options = {}) {
    options["vulkan_loader"] = LoaderPath();
    return Device("vulkan", options);
  }

  static int CountDevices(const Device& device) {
    return device.plugin().device_count(device.backend());
  }

  // The device offers all modes for the widths that are true, and none for the others.
  void OfferModes(bool for_16, bool for_32, bool for_64,
                  VkShaderFloatControlsIndependence independence) {
    disguise_.edit_floats = [=](VkPhysicalDeviceVulkan12Properties& floats) {
      floats.denormBehaviorIndependence = floats.roundingModeIndependence = independence;
      floats.shaderDenormPreserveFloat16 = floats.shaderRoundingModeRTEFloat16 =
          floats.shaderSignedZeroInfNanPreserveFloat16 = for_16;
      floats.shaderDenormPreserveFloat32 = floats.shaderRoundingModeRTEFloat32 =
          floats.shaderSignedZeroInfNanPreserveFloat32 = for_32;
      floats.shaderDenormPreserveFloat64 = floats.shaderRoundingModeRTEFloat64 =
          floats.shaderSignedZeroInfNanPreserveFloat64 = for_64;
    };
  }

  int device_count_ = 0;
  Disguise& disguise_ = DisguiseOfLoader();
};

// Each task adds 1 to its element after a loop, which it leaves at once unless that is negative.
Function SeeminglyLong(const Device& device, int64_t trips) {
  return device.GroupKernel(1, 128, [&](Code& code, Reg thread) {
    code.If(Eq(thread, 0), [&] {
      const Reg value = code.Variable(code.Load(kI32, code.Binding(0), code.Task()));
      code.For(code.Int(0), code.Int(trips), 1, [&](Reg) {
        code.BreakIf(Ge(code.Get(value), 0));
        code.Set(value, code.Get(value) * 3 + 1);
      });
      code.Store(code.Binding(0), code.Task(), code.Get(value) + 1);
    });
  });
}

// The widths for which a SPIR-V module sets an execution mode.
std::vector<uint32_t> WidthsWith(uint32_t mode, const std::string& module) {
  constexpr uint32_t kExecutionModeWithOneOperand = 4 << 16 | 16;
  std::vector<uint32_t> words(module.size() / 4);
  std::memcpy(words.data(), module.data(), module.size());
  std::vector<uint32_t> widths;
  for (size_t i = 5; i < words.size(); i += words[i] >> 16) {
    if (words[i] == kExecutionModeWithOneOperand && words[i + 2] == mode)
      widths.push_back(words[i + 3]);
  }
  return widths;
}

TEST_F(OtherDrivers, ALongDispatchIsCutIntoSubmissions) {
  Device device = Open();
  disguise_.groups_by_submission.clear();
  Ints values = Iota(4000);
  device.Run({SeeminglyLong(device, 1'000'000)}, {BytesOf(values)}, std::ssize(values));
  for (int i = 0; i < std::ssize(values); ++i) ASSERT_EQ(values[i], i + 1);
  // 2 s of a card that makes 10^11 trips a second.
  EXPECT_THAT(disguise_.groups_by_submission, testing::Each(testing::Lt(2e11 / 128e6)));
}

TEST_F(OtherDrivers, ManyKernelsShareASubmissionOnlyWhileItIsShort) {
  Device device = Open();
  const auto count_submissions = [&](int64_t trips) {
    TenonProgram* program = device.Load(device.Compile({SeeminglyLong(device, trips)}).code);
    const TenonBinding counts = device.Upload(Ints(4));
    disguise_.groups_by_submission.clear();
    const std::vector commands(1000, Command{TENON_COMMAND_DISPATCH, {0}, 4});
    device.Wait(device.Issue(program, commands, {counts}));
    EXPECT_EQ(device.Download<Ints>(counts), Ints(4, 1000));
    return disguise_.groups_by_submission.size();
  };
  EXPECT_EQ(count_submissions(10), 1);
  EXPECT_THAT(count_submissions(100'000), testing::AllOf(testing::Gt(10), testing::Lt(500)));
}

TEST_F(OtherDrivers, AThreadThatWouldResetTheCardIsRefused) {
  disguise_.edit_device = [](VkPhysicalDeviceProperties& card) {
    card.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  };
  Device device = Open();
  Ints values = {1};
  EXPECT_THAT([&] { device.Run({SeeminglyLong(device, 1'000'000'000)}, {BytesOf(values)}, 1); },
              Throws("would reset the card"));
  device.Run({SeeminglyLong(device, 1'000'000)}, {BytesOf(values)}, 1);
  EXPECT_THAT(values, ElementsAre(2));
}

TEST_F(OtherDrivers, ACardWithTwoDriversIsListedOnce) {
  disguise_.listings = 2;
  EXPECT_EQ(CountDevices(Open()), device_count_);
  disguise_.edit_identity = [next = uint8_t{0}](VkPhysicalDeviceVulkan11Properties& card) mutable {
    card.deviceUUID[0] = next++;
  };
  EXPECT_EQ(CountDevices(Open()), 2 * device_count_);
}

TEST_F(OtherDrivers, FloatModesAreTakenWidthByWidth) {
  const std::string name = Device("vulkan").description().name;
  if (!name.starts_with("llvmpipe")) GTEST_SKIP() << "a GPU must not get modes that it lacks";
  // The layers stand behind the disguise, and know the real modes.
  const auto open = [] { return Open({{"vulkan_validation", "0"}}); };
  const auto modes = [&](bool for_16, bool for_32, bool for_64, auto independence) {
    OfferModes(for_16, for_32, for_64, independence);
    const std::string target = open().description().target;
    return target.substr(std::min(target.size(), target.find("+denorm")));
  };
  constexpr auto kAll = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
  constexpr auto kOnly32 = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY;
  constexpr auto kNone = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  EXPECT_EQ(modes(false, true, true, kAll), "+denorm-16+ieee-16");
  EXPECT_EQ(open().description().deviations & TENON_DEVIATION_SPECIAL_VALUES, 0);
  EXPECT_EQ(modes(true, true, false, kAll), "+denorm-64+ieee-64");
  EXPECT_NE(open().description().deviations & TENON_DEVIATION_SPECIAL_VALUES, 0);
  EXPECT_EQ(modes(false, true, true, kOnly32), "+denorm32+ieee32");
  EXPECT_EQ(modes(false, true, true, kNone), "");
  EXPECT_EQ(modes(true, true, true, kNone), "+denorm+ieee");
  Device tied = open();
  EXPECT_THAT([&] { tied.Load(tied.Compile({}, "subgroup8+ieee32").code); },
              Throws("compiled for"));
}

TEST(Targets, SetEachModeForTheirWidthsAlone) {
  constexpr uint32_t kDenormPreserve = 4459;
  constexpr uint32_t kRoundToEven = 4462;
  Device device("vulkan", {{"vulkan_loader", "/nonexistent/libvulkan.so.1"}});
  const std::string module =
      device.Compile({GroupKernel(8, 0, 8, [](Code&, Reg) {})}, "subgroup8+denorm32+ieee-16")
          .listings.at("f0.spv");
  EXPECT_THAT(WidthsWith(kDenormPreserve, module), ElementsAre(32));
  EXPECT_THAT(WidthsWith(kRoundToEven, module), ElementsAre(32, 64));
}

}  // namespace
}  // namespace tenon::test

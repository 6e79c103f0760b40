#include "extensions.h"

#include "buffer.h"
#include "entry_point.h"
#include "executable.h"
#include "ffi_registry.h"
#include "profiler.h"
#include "run_context.h"

namespace tenon::pjrt {
namespace {

TextList ParameterShardings(Executable& executable) {
  return executable.program->parameters.Shardings();
}
TextList ResultShardings(Executable& executable) { return executable.program->results.Shardings(); }

constexpr ProfilerExtension kProfiler(nullptr);

struct ShardingFunctions {
  Extension extension = {sizeof(ShardingFunctions), Extension::kShardings, &kProfiler.extension};
  Function of_parameters = Entry<ParameterShardings>;
  Function of_results = Entry<ResultShardings>;
};
constexpr ShardingFunctions kShardings;

OwnedBytes SerializeLayout(Layout& layout) { return GiveAway(layout.text); }
Layout* BufferLayout(Buffer& buffer) { return new Layout(buffer.shape()); }
auto ResultLayouts(Executable& executable) { return executable.program->results.Layouts(); }
auto ParameterLayouts(Executable& executable) { return executable.program->parameters.Layouts(); }

void DefaultLayout(DefaultLayoutArguments& call) {
  call.layout = new Layout({.rank = static_cast<int32_t>(call.dims.count)});
}

struct LayoutFunctions {
  Extension extension = {sizeof(LayoutFunctions), Extension::kLayouts, &kShardings.extension};
  Function destroy = Entry<Destroy<Layout>>;
  Function serialize = Entry<SerializeLayout>;
  Function client_default = Entry<DefaultLayout>;
  Function of_buffer = Entry<BufferLayout>;
  Function topology_default = Entry<DefaultLayout>;
  Function of_results = Entry<ResultLayouts>;
  Function of_parameters = Entry<ParameterLayouts>;
};
constexpr LayoutFunctions kLayouts;

void AddUserData(ffi::AddUserDataArguments& call) { call.context->user_data.push_back(call.datum); }

struct FfiFunctions {
  Extension extension = {sizeof(FfiFunctions), Extension::kFfi, &kLayouts.extension};
  Function register_type = Entry<ffi::RegisterTypeForCaller>;
  Function add_user_data = Entry<AddUserData>;
  Function register_handler = ffi::RegisterHandlerForCaller;
};
constexpr FfiFunctions kFfi;

}  // namespace

const Extension* FirstExtension() { return &kFfi.extension; }

}  // namespace tenon::pjrt

#include "extensions.h"

#include "buffer.h"
#include "entry_point.h"
#include "executable.h"

namespace tenon::pjrt {
namespace {

TextList ParameterShardings(Executable& executable) {
  return executable.program->parameters.Shardings();
}
TextList ResultShardings(Executable& executable) { return executable.program->results.Shardings(); }

struct ShardingFunctions {
  Extension extension = {sizeof(ShardingFunctions), Extension::kShardings, nullptr};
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

}  // namespace

const Extension* FirstExtension() { return &kLayouts.extension; }

}  // namespace tenon::pjrt

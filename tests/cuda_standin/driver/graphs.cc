// Graphs: building, instantiating, updating and launching them.
#include <algorithm>
#include <queue>

#include "driver/state.h"

namespace cuda_standin {
namespace {

// Leads from a node's handle to its graph, for as long as that lives.
struct NodePlace {
  Graph* graph;
  size_t position;
};
using NodePlaces = Handles<CUgraphNode, NodePlace>;

std::shared_ptr<Graph> GraphOf(CUgraph handle) {
  return Global<Graphs>().Get(handle, CUDA_ERROR_INVALID_VALUE);
}

std::shared_ptr<GraphExec> ExecOf(CUgraphExec handle) {
  return Global<GraphExecs>().Get(handle, CUDA_ERROR_INVALID_VALUE);
}

NodePlace PlaceOf(CUgraphNode node) {
  return *Global<NodePlaces>().Get(node, CUDA_ERROR_INVALID_VALUE);
}

// Takes the newest node that is ready first, so that a missing edge reverses the intended order.
void RunNodes(const std::vector<Node>& nodes) {
  std::vector<size_t> waiting_for(nodes.size());
  std::vector<std::vector<size_t>> successors(nodes.size());
  std::priority_queue<size_t> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    waiting_for[i] = nodes[i].dependencies.size();
    for (const size_t dependency : nodes[i].dependencies) successors[dependency].push_back(i);
    if (waiting_for[i] == 0) ready.push(i);
  }
  while (!ready.empty()) {
    const size_t i = ready.top();
    ready.pop();
    if (nodes[i].command.run) nodes[i].command.run();
    for (const size_t successor : successors[i]) {
      if (--waiting_for[successor] == 0) ready.push(successor);
    }
  }
}

Command CopyNode(const CUDA_MEMCPY3D& copy, CUcontext context) {
  ContextOf(context);
  RequireValue(copy.WidthInBytes > 0 && copy.Height > 0 && copy.Depth > 0, "an extent is zero");
  Require(copy.Height == 1 && copy.Depth == 1 && copy.srcY + copy.srcZ + copy.dstY + copy.dstZ == 0,
          CUDA_ERROR_NOT_SUPPORTED, "the stand-in copies in one dimension only");
  const auto address = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    RequireValue(type == CU_MEMORYTYPE_HOST ? !IsDeviceAddress(reinterpret_cast<CUdeviceptr>(host))
                 : type == CU_MEMORYTYPE_DEVICE ? IsDeviceAddress(device) || IsPinned(device)
                                                : type == CU_MEMORYTYPE_UNIFIED,
                 "an address is not of its memory type");
    return type == CU_MEMORYTYPE_HOST ? reinterpret_cast<CUdeviceptr>(host) : device;
  };
  return CopyCommand(address(copy.dstMemoryType, copy.dstHost, copy.dstDevice) + copy.dstXInBytes,
                     address(copy.srcMemoryType, copy.srcHost, copy.srcDevice) + copy.srcXInBytes,
                     copy.WidthInBytes);
}

Command FillNode(const CUDA_MEMSET_NODE_PARAMS& fill, CUcontext context) {
  ContextOf(context);
  RequireValue(fill.elementSize == 1 || fill.elementSize == 2 || fill.elementSize == 4,
               "the element size must be 1, 2 or 4");
  RequireValue(fill.width > 0 && fill.height > 0, "an extent is zero");
  Require(fill.height == 1, CUDA_ERROR_NOT_SUPPORTED, "the stand-in fills in one dimension only");
  return FillCommand(fill.dst, fill.value, fill.elementSize, fill.width);
}

void AddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
             Command command) {
  RequireValue(dependencies != nullptr || count == 0, "null dependencies");
  Deref(node) = GraphOf(graph)->Add(std::move(command), {dependencies, count});
}

void SetNode(CUgraphExec handle, CUgraphNode node, Command command) {
  const auto exec = ExecOf(handle);
  const size_t position = PlaceOf(node).position;
  RequireValue(position < exec->nodes->size() && (*exec->nodes)[position].handle == node,
               "the node is not of the graph that was instantiated");
  const Command& old = (*exec->nodes)[position].command;
  RequireValue(old.type == command.type, "the node is of another type");
  RequireValue(old.owners == command.owners, "the contexts of a node cannot change");
  exec->Edit()[position].command = std::move(command);
}

CUgraphExecUpdateResultInfo CompareForUpdate(const std::vector<Node>& old, const Graph& graph) {
  if (old.size() != graph.nodes.size()) return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
  for (size_t i = 0; i < old.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (node.dependencies != old[i].dependencies) {
      return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node.handle};
    }
    if (node.command.type != old[i].command.type) {
      return {CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, node.handle};
    }
    if (node.command.owners != old[i].command.owners) {
      return {node.command.type == CU_GRAPH_NODE_TYPE_KERNEL
                  ? CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE
                  : CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED,
              node.handle};
    }
  }
  return {CU_GRAPH_EXEC_UPDATE_SUCCESS};
}

}  // namespace

Graph::~Graph() {
  for (const Node& node : nodes) Global<NodePlaces>().live.erase(node.handle);
}

CUgraphNode Graph::Add(Command command, std::span<const CUgraphNode> dependencies) {
  Node node{std::move(command)};
  for (CUgraphNode dependency : dependencies) {
    const NodePlace place = PlaceOf(dependency);
    RequireValue(place.graph == this, "a dependency is of another graph");
    RequireValue(std::ranges::count(node.dependencies, place.position) == 0,
                 "a dependency repeats");
    node.dependencies.push_back(place.position);
  }
  node.handle =
      Global<NodePlaces>().Add(std::make_shared<NodePlace>(NodePlace{this, nodes.size()}));
  return nodes.emplace_back(std::move(node)).handle;
}

std::vector<Node>& GraphExec::Edit() {
  if (nodes.use_count() > 1) nodes = std::make_shared<std::vector<Node>>(*nodes);
  return *nodes;
}

}  // namespace cuda_standin

using namespace cuda_standin;

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return Call(__func__, [&] {
    RequireValue(flags == 0, "the flags must be 0");
    Deref(graph) = Global<Graphs>().Add(std::make_shared<Graph>());
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Call(__func__, [&] { Global<Graphs>().Remove(graph, CUDA_ERROR_INVALID_VALUE); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return Call(__func__,
              [&] { AddNode(node, graph, dependencies, count, KernelCommand(Deref(launch))); });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_MEMCPY3D* copy, CUcontext context) {
  return Call(__func__,
              [&] { AddNode(node, graph, dependencies, count, CopyNode(Deref(copy), context)); });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* fill,
                              CUcontext context) {
  return Call(__func__,
              [&] { AddNode(node, graph, dependencies, count, FillNode(Deref(fill), context)); });
}

CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                            size_t count, const CUDA_HOST_NODE_PARAMS* host) {
  return Call(__func__, [&] {
    AddNode(node, graph, dependencies, count, HostCommand(Deref(host).fn, Deref(host).userData));
  });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  size_t count, CUgraph child) {
  return Call(__func__, [&] {
    RequireValue(child != graph, "a graph cannot hold itself");
    const std::vector<Node>& nodes = GraphOf(child)->nodes;
    Require(
        std::ranges::none_of(
            nodes, [](const Node& each) { return each.command.type == CU_GRAPH_NODE_TYPE_HOST; }),
        CUDA_ERROR_NOT_SUPPORTED, "the stand-in has no host functions in child graphs");
    AddNode(node, graph, dependencies, count,
            {CU_GRAPH_NODE_TYPE_GRAPH, [clone = nodes] { RunNodes(clone); }});
  });
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                             size_t count) {
  return Call(__func__, [&] { AddNode(node, graph, dependencies, count, {}); });
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  return Call(__func__, [&] {
    const auto graph = GraphOf(handle);
    const size_t room = Deref(count);
    *count = nodes == nullptr ? graph->nodes.size() : std::min(room, graph->nodes.size());
    // No order is promised, so this is not the order of creation.
    for (size_t i = 0; nodes != nullptr && i < room; ++i) {
      nodes[i] = i < *count ? graph->nodes.rbegin()[static_cast<ptrdiff_t>(i)].handle : nullptr;
    }
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return Call(__func__, [&] {
    const NodePlace place = PlaceOf(node);
    Deref(type) = place.graph->nodes[place.position].command.type;
  });
}

CUresult cuGraphInstantiate(CUgraphExec* exec, CUgraph graph, unsigned long long flags) {
  return Call(__func__, [&] {
    CurrentContext();
    RequireValue((flags & ~(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH |
                            CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY)) == 0,
                 "unsupported flags");
    const GraphExec instance{std::make_shared<std::vector<Node>>(GraphOf(graph)->nodes)};
    Deref(exec) = Global<GraphExecs>().Add(std::make_shared<GraphExec>(instance));
  });
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  return Call(__func__, [&] { Global<GraphExecs>().Remove(exec, CUDA_ERROR_INVALID_VALUE); });
}

CUresult cuGraphUpload(CUgraphExec exec, CUstream stream) {
  return Call(__func__, [&] {
    ExecOf(exec);
    RequireNotCapturing(*StreamOf(stream));
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return Call(__func__, [&] {
    const auto exec = ExecOf(handle);
    const auto stream = StreamOfCurrentContext(stream_handle);
    RequireNotCapturing(*stream);
    bool calls_host = false;
    for (const Node& node : *exec->nodes) {
      calls_host |= node.command.type == CU_GRAPH_NODE_TYPE_HOST;
      Require(node.command.type != CU_GRAPH_NODE_TYPE_KERNEL ||
                  node.command.owners[0] == stream->context,
              CUDA_ERROR_NOT_SUPPORTED,
              "the stand-in runs a graph's kernels in the stream's context only");
    }
    Wait(stream, exec->last_launch);
    Submit(stream, {CU_GRAPH_NODE_TYPE_GRAPH, [nodes = exec->nodes] { RunNodes(*nodes); }});
    exec->last_launch = Now(stream);
    if (calls_host) RunSoon(exec->last_launch);
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  return Call(__func__, [&] { SetNode(exec, node, KernelCommand(Deref(launch))); });
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec exec, CUgraphNode node,
                                        const CUDA_MEMCPY3D* copy, CUcontext context) {
  return Call(__func__, [&] { SetNode(exec, node, CopyNode(Deref(copy), context)); });
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec exec, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS* fill, CUcontext context) {
  return Call(__func__, [&] { SetNode(exec, node, FillNode(Deref(fill), context)); });
}

CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph graph_handle,
                           CUgraphExecUpdateResultInfo* info) {
  return Call(__func__, [&] {
    Deref(info) = {CU_GRAPH_EXEC_UPDATE_ERROR};
    const auto exec = ExecOf(handle);
    const auto graph = GraphOf(graph_handle);
    *info = CompareForUpdate(*exec->nodes, *graph);
    Require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    std::vector<Node>& nodes = exec->Edit();
    for (size_t i = 0; i < nodes.size(); ++i) nodes[i].command = graph->nodes[i].command;
  });
}

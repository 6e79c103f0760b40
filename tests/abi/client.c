/* A client of ABI 1.0, for the plugin that its argument names. It passes every struct that a caller
 * sizes, each just before a page that may not be touched, so a library that overreaches crashes. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <sys/mman.h>
#include <unistd.h>

#include "c_api/tenon_builder.h"
#include "tests/c_client.h"

#if TENON_ABI_MAJOR != 1 || TENON_ABI_MINOR != 0
#error "This needs the frozen headers"
#endif

#define FENCED(Struct, ...) \
  ((Struct*)fenced(&(Struct){.struct_size = sizeof(Struct), __VA_ARGS__}, sizeof(Struct)))

static void* fenced(const void* bytes, size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  return memcpy(pages + page - size, bytes, size);
}

static const float kInput[] = {1, 2, 3}, kSquares[] = {1, 4, 9};

static TenonComputation* build_square(void) {
  const int64_t size = 3;
  const TenonShape shape = {TENON_TYPE_F32, 1, &size, NULL};
  TenonBuilder* builder;
  TenonComputation* computation;
  check(tenon_builder_create("square", &builder));
  const TenonValue* x = tenon_builder_parameter(builder, &shape, "x", 1);
  const TenonValue* operands[] = {x, x};
  const TenonValue* y = tenon_builder_op(
      builder, FENCED(TenonOp, .name = "multiply", .operands = operands, .operand_count = 2));
  check(tenon_builder_build(builder, &y, 1, &computation));
  tenon_builder_destroy(builder);
  return computation;
}

static TenonExecutable* compile(TenonClient* client, const TenonComputation* computation) {
  TenonSignature signature = *tenon_computation_signature(computation);
  signature.struct_size = sizeof signature;
  EXPECT(signature.parameters[0]->donated && strcmp(signature.parameters[0]->name, "x") == 0);
  TenonLayout* layout;
  TenonExecutable* executable;
  check(tenon_layout_create(fenced(&signature, sizeof signature), TENON_LAYOUT_ROW_MAJOR, NULL, 0,
                            &layout));
  check(tenon_compile(client, 0, computation, FENCED(TenonCompileOptions, .layout = layout),
                      &executable));
  tenon_layout_destroy(layout);
  EXPECT(tenon_executable_info(executable)->argument_bytes == sizeof kInput);
  return executable;
}

static void test_launch(TenonClient* client, const TenonExecutable* square) {
  TenonBuffer *x = upload_three(client, 0, kInput), *y;
  const int64_t kept = 0;
  const TenonExecuteOptions* options =
      FENCED(TenonExecuteOptions, .kept_arguments = &kept, .kept_argument_count = 1);
  const TenonLaunch* launch =
      FENCED(TenonLaunch, .executable = square, .arguments = &x, .argument_count = 1,
             .options = options, .results = &y, .result_count = 1);
  check(tenon_execute_together(&launch, 1, 0));
  EXPECT(holds(y, kSquares, 3) && holds(x, kInput, 3));
}

typedef struct Bytes {
  char* data;
  size_t size;
} Bytes;

static TenonError* append(void* context, const void* data, size_t size) {
  Bytes* bytes = context;
  char* grown = realloc(bytes->data, bytes->size + size + 1);
  if (grown == NULL) return tenon_error_create(TENON_RESOURCE_EXHAUSTED, "out of memory");
  memcpy(grown + bytes->size, data, size);
  *bytes = (Bytes){grown, bytes->size + size};
  return NULL;
}

static void test_saving(TenonClient* client, const TenonExecutable* square,
                        const TenonComputation* computation) {
  Bytes saved = {NULL, 0};
  TenonExecutable* loaded;
  TenonComputation* program;
  check(tenon_executable_save(square, computation, append, &saved));
  check(tenon_executable_load(client, 0, saved.data, saved.size,
                              FENCED(TenonLoadOptions, .ignore_code = 1), &loaded));
  EXPECT(holds(run_on(loaded, upload_three(client, 0, kInput)), kSquares, 3));
  EXPECT(fails(tenon_computation_read(saved.data, saved.size / 2,
                                      FENCED(TenonReadOptions, .source_name = "half"), &program),
               TENON_DATA_LOSS, "half"));
  tenon_executable_destroy(loaded);
  free(saved.data);
}

static void test_stats(const TenonClient* client) {
  TenonMemoryStats* memory = FENCED(TenonMemoryStats, .allocation_count = 0);
  check(tenon_device_memory_stats(client, 0, memory));
  EXPECT(memory->struct_size == sizeof *memory && memory->allocation_count > 0);
  TenonCacheStats* cache = FENCED(TenonCacheStats, .folder = "unset");
  check(tenon_cache_stats(client, cache));
  EXPECT(cache->struct_size == sizeof *cache && cache->folder == NULL);
}

/* The other way round: the client's structs are longer than any that the library knows. */
static void test_newer_client(TenonClient* client, const TenonComputation* computation) {
  struct {
    TenonCompileOptions known;
    char later[1024];
  } options = {{.struct_size = sizeof options}};
  TenonExecutable* executable;
  check(tenon_compile(client, 0, computation, &options.known, &executable));
  tenon_executable_destroy(executable);
  options.later[1023] = 1;
  EXPECT(fails(tenon_compile(client, 0, computation, &options.known, &executable),
               TENON_UNIMPLEMENTED, "TenonCompileOptions sets a field"));
  const size_t impossible_sizes[] = {0, sizeof options.known - 1, SIZE_MAX};
  for (int i = 0; i < 3; ++i) {
    options.known.struct_size = impossible_sizes[i];
    EXPECT(fails(tenon_compile(client, 0, computation, &options.known, &executable),
                 TENON_INVALID_ARGUMENT, "struct_size"));
  }

  struct {
    TenonMemoryStats known;
    char later[1024];
  } stats = {{.struct_size = sizeof stats}, .later[1023] = 1};
  check(tenon_device_memory_stats(client, 0, &stats.known));
  EXPECT(stats.known.struct_size < sizeof stats && stats.later[1023] == 1);
}

/* The store of a cluster of one process, which holds the last value. */
static TenonError* put(void* context, const char* key, const void* value, size_t size) {
  ((Bytes*)context)->size = 0;
  return append(context, value, size);
}

static TenonError* get(void* context, const char* key, int32_t timeout_ms,
                       void (*take)(void*, const void*, size_t), void* taker) {
  take(taker, ((Bytes*)context)->data, ((Bytes*)context)->size);
  return NULL;
}

int main(int argc, char** argv) {
  EXPECT(argc == 2 && tenon_abi_major() == 1);
  const TenonOption plugin = {"plugin", argv[1]};
  static Bytes stored;
  TenonClient* client;
  check(tenon_client_create(FENCED(TenonClientOptions, .options = &plugin, .option_count = 1),
                            &client));
  check(tenon_client_join(client, 0, 1,
                          FENCED(TenonStore, .context = &stored, .put = put, .get = get)));
  EXPECT(tenon_client_plugin(client)->abi_major == 1);
  EXPECT(tenon_device_description(client, 0)->element_types >> TENON_TYPE_F32 & 1);

  TenonComputation* computation = build_square();
  TenonExecutable* square = compile(client, computation);
  test_launch(client, square);
  test_saving(client, square, computation);
  test_stats(client);
  test_newer_client(client, computation);
  tenon_executable_destroy(square);
  tenon_computation_destroy(computation);
  tenon_client_destroy(client);
  return 0;
}

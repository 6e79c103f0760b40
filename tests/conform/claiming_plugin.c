/* The sample plugin with a library of attention in f32, and of one op by the name "acme.scale". */
#define tenon_plugin_entry sample_entry
#include "plugin.c" /* NOLINT(bugprone-suspicious-include) */
#undef tenon_plugin_entry

#include <math.h>

#include "c_api/tenon_calls.h"
#include "c_api/tenon_claims.h"

/* Tests read this. */
TENON_EXPORT int claims_run;
int claims_run = 0;

static const char* library(TenonBackend* backend, int32_t op) { return "acme 1"; }

static int32_t is_worth_offering(TenonBackend* backend, const char* target, const TenonClaim* op) {
  return op->columns >= 4;
}

/* x -> x times the attribute `factor`, in any layout that the two share. Version 2 is declined. */
static int is_scale(const TenonCustomCall* call) {
  const TenonConfigValue* factor = call->attributes->data;
  return strcmp(call->target, "acme.scale") == 0 && strcmp(call->config, "2") != 0 &&
         call->operand_count == 1 && call->result_count == 1 &&
         call->operand_shapes[0].type == TENON_TYPE_F32 && call->attributes->count == 1 &&
         strcmp(factor->name, "factor") == 0 && factor->type == TENON_TYPE_F32;
}

static TenonError* claim(TenonBackend* backend, const char* target, const TenonClaim* op,
                         TenonClaimTerms* terms) {
  const int is_attention = op->op == TENON_CLAIM_ATTENTION && op->type == TENON_TYPE_F32 &&
                           op->result_type == TENON_TYPE_F32;
  if (!is_attention && !(op->op == TENON_CLAIM_CALL && is_scale(op->call))) {
    return backend->host->make_error(TENON_UNIMPLEMENTED, "acme lacks it");
  }
  terms->scratch_bytes = op->columns * sizeof(double);
  return NULL;
}

/* Of the element (i, j) of a matrix of the batch. */
static int64_t offset(const TenonAttention* op, const TenonClaimArray* array, int64_t member,
                      int64_t i, int64_t j) {
  int64_t sum = i * array->strides[op->batch_rank] + j * array->strides[op->batch_rank + 1];
  for (int64_t axis = 0; axis < op->batch_rank; member /= op->output.sizes[axis++]) {
    sum += member % op->output.sizes[axis] * array->strides[axis];
  }
  return sum;
}

static double score(const TenonClaim* claim, void* const* arrays, int64_t member, int64_t row,
                    int64_t key) {
  const TenonAttention* op = &claim->attention;
  const float *queries = arrays[0], *keys = arrays[1];
  double sum = 0;
  for (int64_t k = 0; k < claim->depth; ++k) {
    sum += (double)queries[offset(op, &op->queries, member, row, k)] *
           keys[offset(op, &op->keys, member, key, k)];
  }
  const int64_t at = offset(op, &op->mask, member, row, key);
  if (op->mask_type == TENON_TYPE_BOOL && !((const char*)arrays[3])[at]) return op->hidden;
  return op->scale * sum + (op->mask_type == TENON_TYPE_F32 ? ((const float*)arrays[3])[at] : 0);
}

static void attend(const TenonClaim* claim, void* const* arrays, int64_t member, int64_t row) {
  const TenonAttention* op = &claim->attention;
  const float* values = arrays[2];
  float* output = arrays[op->mask_type != 0 ? 4 : 3];
  double* weights = arrays[op->mask_type != 0 ? 5 : 4];
  double most = -INFINITY, total = 0;
  for (int64_t key = 0; key < claim->columns; ++key) {
    weights[key] = score(claim, arrays, member, row, key);
    most = fmax(most, weights[key]);
  }
  for (int64_t key = 0; key < claim->columns; ++key)
    total += weights[key] = exp(weights[key] - most);
  for (int64_t k = 0; k < op->output.sizes[op->batch_rank + 1]; ++k) {
    double sum = 0;
    for (int64_t key = 0; key < claim->columns; ++key)
      sum += weights[key] * values[offset(op, &op->values, member, key, k)];
    output[offset(op, &op->output, member, row, k)] = (float)(sum / total);
  }
}

static void run_claim(const TenonSegment* segment, const TenonCommand* command) {
  const TenonClaim* op = segment->claims[command->kernel];
  void* arrays[6] = {NULL};
  for (size_t i = 0; i < command->slot_count; ++i)
    arrays[i] = address_of(&segment->slots[command->slots[i]]);
  ++claims_run;
  if (op->op == TENON_CLAIM_ATTENTION) {
    for (int64_t i = 0; i < op->batch * op->rows; ++i)
      attend(op, arrays, i / op->rows, i % op->rows);
    return;
  }
  const TenonConfigValue* factor = op->call->attributes->data;
  for (size_t i = 0; i < segment->slots[command->slots[0]].size / sizeof(float); ++i) {
    ((float*)arrays[1])[i] = ((const float*)arrays[0])[i] * *(const float*)factor->data;
  }
}

static TenonError* execute_with_claims(TenonBackend* backend, int32_t device, TenonProgram* program,
                                       const TenonSegment* segment, TenonFence** done) {
  TenonError* error = NULL;
  for (size_t i = 0; i < segment->command_count && !error; ++i) {
    const TenonSegment one = {sizeof one, &segment->commands[i], 1, segment->slots,
                              segment->slot_count};
    if (one.commands->kind == TENON_COMMAND_CLAIM) {
      run_claim(segment, one.commands);
    } else {
      error = execute(backend, device, program, &one, done);
    }
  }
  return error;
}

static const void* extension(TenonBackend* backend, const char* name) {
  static const char* const names[] = {"acme.scale", NULL};
  static const TenonClaimsExtension claims = {
      .struct_size = sizeof claims,
      .ops = 1 << TENON_CLAIM_ATTENTION | 1 << TENON_CLAIM_CALL,
      .library = library,
      .claim = claim,
      .is_worth_offering = is_worth_offering,
      .names = names};
  return strcmp(name, TENON_EXTENSION_CLAIMS) == 0 ? &claims : NULL;
}

static TenonPlugin table;

__attribute__((constructor)) static void fill_table(void) {
  table = *sample_entry(TENON_PLUGIN_ABI_MAJOR, TENON_PLUGIN_ABI_MINOR);
  table.execute = execute_with_claims;
  table.extension = extension;
}

TENON_EXPORT const TenonPlugin* tenon_plugin_entry(uint32_t abi_major, uint32_t abi_minor) {
  return &table;
}

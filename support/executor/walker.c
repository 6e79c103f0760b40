#include "executor/walker.h"

static void Exchange(TenonBinding* slots, const int32_t* pairs, const int32_t* end) {
  for (; pairs < end; pairs += 2) {
    const TenonBinding first = slots[pairs[0]];
    slots[pairs[0]] = slots[pairs[1]];
    slots[pairs[1]] = first;
  }
}

static bool WalkLoop(Walker* walker, const TenonStep* step) {
  const bool is_counted = step->kind == TENON_STEP_REPEAT;
  const TenonStep* condition = step + 1;
  const TenonStep* body = is_counted ? step + 1 : condition + condition->span;
  const int32_t* operands = walker->operands + step->first_operand;
  const int32_t* pairs = is_counted ? operands : operands + 1;
  const int32_t* end = operands + step->operand_count;
  int64_t trips = 0;
  for (;; ++trips) {
    uint8_t goes_on = trips < step->count;
    if (!is_counted && !(Walk(walker, condition) && walker->read(walker, *operands, &goes_on, 1))) {
      return false;
    }
    if (!goes_on) break;
    if (!Walk(walker, body)) return false;
    Exchange(walker->slots, pairs, end);
  }
  if (trips % 2 == 0 || pairs == end) return true;
  if (!walker->copy(walker, pairs, end)) return false;
  Exchange(walker->slots, pairs, end);
  return true;
}

static bool WalkBranch(Walker* walker, const TenonStep* step) {
  uint32_t index = 0;  // Read as unsigned, a negative one is out of range too.
  if (!walker->read(walker, walker->operands[step->first_operand], &index, sizeof index)) {
    return false;
  }
  const TenonStep* child = step + 1;
  for (; index > 0 && child + child->span < step + step->span; --index) child += child->span;
  return Walk(walker, child);
}

bool Walk(Walker* walker, const TenonStep* step) {
  if (__atomic_load_n(walker->stop_flag, __ATOMIC_RELAXED) != 0) return false;
  switch (step->kind) {
    case TENON_STEP_BLOCK:
      for (const TenonStep* child = step + 1; child < step + step->span; child += child->span) {
        if (!Walk(walker, child)) return false;
      }
      return true;
    case TENON_STEP_BRANCH:
      return WalkBranch(walker, step);
    case TENON_STEP_REPEAT:
    case TENON_STEP_WHILE:
      return WalkLoop(walker, step);
    default:
      return walker->run(walker, step);
  }
}

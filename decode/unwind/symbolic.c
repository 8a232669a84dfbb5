#include "decode/unwind/symbolic.h"

#include "base/macros.h"

static const struct value unknown = {VALUE_UNKNOWN, 0, 0};

struct value value_plus(struct value value, int64_t amount)
{
    const int64_t sum = value.offset + amount;
    if (amount == 0)
        return value;
    if ((value.kind != VALUE_CONSTANT && value.kind != VALUE_REGISTER) || sum != (int32_t)sum)
        return unknown;
    value.offset = sum;
    return value;
}

void symbolic_begin(struct symbolic_state *state)
{
    for (unsigned reg = 0; reg < FRAME_REGISTERS; reg++)
        state->registers[reg] = value_initial(reg);
    state->store_count = 0;
}

void symbolic_call(struct symbolic_state *state, const struct frame_abi *abi)
{
    uint64_t kept = BIT(abi->sp);
    for (unsigned i = 1; i < abi->preserved_count; i++)
        kept |= BIT(abi->preserved[i]);
    for (unsigned reg = 0; reg < FRAME_REGISTERS; reg++)
        if (!(kept & BIT(reg)))
            state->registers[reg] = unknown;
}

static size_t find_store(const struct symbolic_state *state, struct value address)
{
    size_t index = 0;
    while (index < state->store_count && !value_equal(state->stores[index].address, address))
        index++;
    return index;
}

struct value symbolic_load(const struct symbolic_state *state, struct value address)
{
    if (address.kind != VALUE_REGISTER)
        return unknown;
    const size_t index = find_store(state, address);
    if (index < state->store_count)
        return state->stores[index].value;
    return (struct value){VALUE_MEMORY, address.base, address.offset};
}

/* Only a store on the stack, of what may be a caller's register, is worth a new slot. */
static void store(struct symbolic_state *state, const struct frame_abi *abi, struct value address,
                  struct value value)
{
    const size_t index = find_store(state, address);
    if (index == state->store_count) {
        const bool is_on_stack =
            address.kind == VALUE_REGISTER && address.base == state->registers[abi->sp].base;
        const bool may_be_saved = value.kind == VALUE_MEMORY || value_equal(value, value_initial(value.base));
        if (!is_on_stack || !may_be_saved || index == MAX_TRACKED_STORES)
            return;
        state->stores[state->store_count++].address = address;
    }
    state->stores[index].value = value;
}

static struct value result_of(const struct symbolic_state *state, const struct effect *effect,
                              struct value base)
{
    switch (effect->kind) {
    case EFFECT_CONSTANT:
        return (struct value){VALUE_CONSTANT, 0, effect->offset};
    case EFFECT_ADD:
        return value_plus(base, effect->offset);
    case EFFECT_ADD_REGISTER:
    case EFFECT_SUB_REGISTER: {
        const struct value other = state->registers[effect->offset];
        const int64_t amount = other.offset;
        return other.kind == VALUE_CONSTANT
                   ? value_plus(base, effect->kind == EFFECT_ADD_REGISTER ? amount : -amount)
                   : unknown;
    }
    case EFFECT_LOAD:
        return symbolic_load(state, value_plus(base, effect->offset));
    default:
        return unknown;
    }
}

void symbolic_run(struct symbolic_state *state, const struct frame_abi *abi,
                  const struct instruction *instruction)
{
    struct value base = unknown;
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        /* The loads of one instruction all use the base that it began with, though one may replace it. */
        if (i == 0 || effect->kind != EFFECT_LOAD || effect[-1].kind != EFFECT_LOAD)
            base = effect->base == abi->pc ? unknown : state->registers[effect->base];
        if (effect->kind == EFFECT_STORE)
            store(state, abi, value_plus(base, effect->offset), state->registers[effect->reg]);
        else
            state->registers[effect->reg] = result_of(state, effect, base);
    }
}

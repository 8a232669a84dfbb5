/* Spans from uprobes. A function's call is known by its stack pointer and its return address, which are the
 * same at its first instruction and at the one that returns. So recursion, tail calls, exceptions and
 * coroutines never pair an entry with another call's exit. */
#include "arch/frames.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/machine/machine_state.h"

enum {
    WORD = sizeof(uint64_t),
    MAX_DIVERSIONS = 64 /* the kernel's own limit on pending return probes */
};

static bool is_in_probe_page(const struct task *task, uint64_t address)
{
    const struct mapping *mapping = address_space_find(&task->process->space, address);
    return mapping && strcmp(mapping->image->identity.path, "[uprobes]") == 0;
}

/* The innermost diverted frame whose stack pointer was at or above `address`, or NULL. */
static const struct diversion *diversion_above(const struct task *task, uint64_t address)
{
    for (size_t i = task->diversions.count; i-- > 0;)
        if (task->diversions.items[i].sp >= address)
            return &task->diversions.items[i];
    return NULL;
}

static void drop_diversions(struct task *task, uint64_t up_to_sp)
{
    while (task->diversions.count && task->diversions.items[task->diversions.count - 1].sp <= up_to_sp)
        task->diversions.count--;
}

/* A frame below the stack pointer has been left, unless the thread has only moved to another stack. So its
 * span stays open, in case its return still comes. */
static void note_stack_pointer(struct task *task, uint64_t sp, uint64_t time)
{
    for (size_t i = task->spans.count; i-- > 0;) {
        struct open_span *span = &task->spans.items[i];
        if (span->kind != SPAN_FUNCTION || span->left_at)
            continue;
        if (span->sp >= sp)
            return;
        span->left_at = MAX_OF(time, span->since);
    }
}

struct call {
    struct machine *machine;
    struct task *task;
    uint64_t time;
    uint64_t sp;
    uint64_t caller;
};

/* Ends the spans of the frame. There are several after tail calls from one probed function to another. */
static enum status leave(const struct call *call, enum span_outcome outcome, struct error *error)
{
    struct task *task = call->task;
    for (size_t i = task->spans.count; i-- > 0;) {
        const struct open_span *span = &task->spans.items[i];
        if (span->kind == SPAN_FUNCTION && span->sp == call->sp)
            TRY(spans_end(call->machine, task, i, call->time,
                          (struct span){.outcome = span->caller == call->caller ? outcome : SPAN_ABANDONED},
                          error));
    }
    return STATUS_OK;
}

static enum status enter(const struct call *call, const char *name, bool has_jumped, struct error *error)
{
    struct task *task = call->task;
    for (size_t i = task->spans.count; i-- > 0;) {
        const struct open_span *span = &task->spans.items[i];
        if (span->kind != SPAN_FUNCTION || span->sp != call->sp)
            continue;
        if (!has_jumped || span->caller != call->caller)
            TRY(spans_end(call->machine, task, i, call->time, (struct span){.outcome = SPAN_ABANDONED},
                          error));
        else if (span->name == name)
            return STATUS_OK;
    }
    return spans_begin(
        call->machine, task,
        (struct open_span){SPAN_FUNCTION, 0, call->time, 0, call->sp, call->caller, .name = name}, error);
}

/* The span ends here, unless a later sample shows that the frame is still there. */
static void escape(const struct call *call)
{
    VEC_EACH (span, &call->task->spans)
        if (span->kind == SPAN_FUNCTION && span->sp == call->sp) {
            span->left_at = call->time;
            span->has_escaped = true;
        }
}

static enum status come_back(struct call *call, struct error *error)
{
    const struct frame_abi *abi = call->machine->config.kernel->frames;
    call->sp -= has_link_register(abi) ? 0 : abi->word_size;
    const struct diversion *diversion = diversion_above(call->task, call->sp);
    if (!diversion || diversion->sp != call->sp)
        return STATUS_OK;
    call->caller = diversion->caller;
    drop_diversions(call->task, call->sp);
    return leave(call, SPAN_FINISHED, error);
}

static enum status follow_call(struct call *call, const struct probe_site *site, bool has_jumped,
                               struct error *error)
{
    struct task *task = call->task;
    note_stack_pointer(task, call->sp, call->time);
    const struct diversion *diversion = diversion_above(task, call->sp);
    const bool is_diverted = diversion && diversion->sp == call->sp && is_in_probe_page(task, call->caller);
    if (is_diverted)
        call->caller = diversion->caller;
    if (site->actions & PROBE_ENTERS)
        TRY(enter(call, site->name, has_jumped || is_diverted, error));
    if (site->actions & PROBE_DIVERTS) {
        drop_diversions(task, call->sp);
        if (task->diversions.count == MAX_DIVERSIONS)
            return leave(call, SPAN_CUT, error);
        if (!VEC_PUSH(&task->diversions, (struct diversion){call->sp, call->caller}))
            return FAIL_NO_MEMORY(error);
    }
    if (site->actions & PROBE_ESCAPES)
        escape(call);
    return site->actions & PROBE_RETURNS ? leave(call, SPAN_FINISHED, error) : STATUS_OK;
}

enum status probes_note_hit(struct machine *machine, const struct task_sample *taken, struct error *error)
{
    const struct record_origin *origin = &taken->sample->origin;
    struct task *task = taken->task;
    if (field_of(taken, 0) >= machine->config.probe_site_count)
        return STATUS_OK;
    const struct probe_site *site = &machine->config.probe_sites[field_of(taken, 0)];
    struct call call = {machine, task, origin->time, field_of(taken, 1),
                        field_of(taken, 2) & ~machine->config.pac_mask};
    if (site->actions & PROBE_HAS_RETURNED)
        return come_back(&call, error);
    const struct probe_hit last = task->last_hit;
    const bool has_jumped = last.site && last.site->actions & PROBE_LOOPS && last.sp == call.sp;
    task->last_hit = (struct probe_hit){taken->sample->address, call.sp, site};
    if (site->actions & PROBE_CALLS && !has_jumped)
        TRY(machine_emit_in(machine, task, origin,
                            (struct event){EVENT_MARKER, .marker = {MARKER_CALL, site->name}}, error));
    if (site->actions & PROBE_ENDS)
        TRY(spans_end_newest(machine, task, SPAN_USDT, site->name, origin->time, error));
    if (site->actions & PROBE_BEGINS)
        TRY(spans_begin(machine, task,
                        (struct open_span){SPAN_USDT, .since = origin->time, .name = site->name}, error));
    return follow_call(&call, site, has_jumped, error);
}

/* A copy of a sample's words, which may be changed. */
struct words {
    uint8_t *data;
    size_t count;
};

static struct words copy_words(struct buffer *room, struct bytes *bytes)
{
    uint8_t *data = room->data + room->size;
    buffer_put(room, bytes->data, bytes->size);
    bytes->data = data;
    return (struct words){data, bytes->size / WORD};
}

static uint64_t get_word(struct words words, size_t index)
{
    struct cursor cursor = cursor_at((struct bytes){words.data, words.count * WORD}, index * WORD);
    return cursor_u64(&cursor);
}

static void set_word(struct words words, size_t index, uint64_t value)
{
    if (index < words.count)
        memcpy(words.data + index * WORD, &value, WORD);
}

/* The place of a register among a sample's, or SIZE_MAX. */
static size_t place_of(const struct unwind_input *input, unsigned number)
{
    const struct register_order *order = &input->kernel->sampled;
    for (unsigned bit = 0; bit < order->count; bit++)
        if (order->numbers[bit] == number && input->registers.mask & BIT(bit))
            return __builtin_popcountll(input->registers.mask & (BIT(bit) - 1));
    return SIZE_MAX;
}

/* The trampoline is the first instruction in the kernel's page. */
static bool is_trampoline(const struct unwind_input *input, const struct mapping *page, uint64_t word)
{
    return (word & ~input->pac_mask) == page->start;
}

static void restore_callers(struct machine *machine, const struct task *task, const struct mapping *page,
                            struct unwind_input *input, struct words registers, uint64_t sp)
{
    const struct words stack = copy_words(&machine->scratch, &input->stack);
    for (size_t i = 0; i < stack.count; i++) {
        const struct diversion *diversion =
            is_trampoline(input, page, get_word(stack, i)) ? diversion_above(task, sp + i * WORD) : NULL;
        if (diversion)
            set_word(stack, i, diversion->caller);
    }
    const struct diversion *next = diversion_above(task, sp);
    const size_t link = place_of(input, input->kernel->frames->link);
    if (next && is_trampoline(input, page, get_word(registers, link)))
        set_word(registers, link, next->caller);
    /* Since Linux 6.11 the kernel mends its chain itself. A leaf that has not saved its return address is not
     * in the chain, so only the outer frames can be matched for certain. */
    const struct words chain = copy_words(&machine->scratch, &input->chain);
    const struct diversion *outer = task->diversions.items;
    for (size_t i = chain.count; i-- > 1 && next && !input->chain_is_full;)
        if (is_trampoline(input, page, get_word(chain, i)) && outer <= next)
            set_word(chain, i, outer++->caller);
}

static const struct mapping *find_probe_page(const struct task *task)
{
    VEC_EACH (mapping, &task->process->space.mappings)
        if (strcmp(mapping->image->identity.path, "[uprobes]") == 0)
            return mapping;
    return NULL;
}

void probes_look_past(struct machine *machine, const struct task *task, struct unwind_input *input)
{
    const struct frame_abi *abi = input->kernel->frames;
    machine->scratch.size = 0;
    if (input->registers.is_32_bit || place_of(input, abi->sp) == SIZE_MAX ||
        !buffer_reserve(&machine->scratch,
                        input->registers.values.size + input->stack.size + 2 * input->chain.size + 1))
        return;
    const struct words registers = copy_words(&machine->scratch, &input->registers.values);
    const uint64_t sp = get_word(registers, place_of(input, abi->sp));
    const size_t pc = place_of(input, abi->pc);
    const struct probe_hit *hit = &task->last_hit;
    uint64_t address = get_word(registers, pc);
    if (is_in_probe_page(task, address)) {
        const struct diversion *returning = diversion_above(task, sp - (has_link_register(abi) ? 0 : WORD));
        const bool is_back = returning && is_trampoline(input, find_probe_page(task), address);
        address = is_back ? returning->caller : hit->address + (sp == hit->sp ? 0 : hit->site->size);
        set_word(registers, pc, address);
        set_word(copy_words(&machine->scratch, &input->chain), 0, address);
    }
    const struct mapping *page = task->diversions.count ? find_probe_page(task) : NULL;
    if (page)
        restore_callers(machine, task, page, input, registers, sp);
}

static bool has_frame(const struct unwind_result *result, uint64_t address)
{
    for (size_t i = 0; i < result->count; i++)
        if (result->frames[i].address == address)
            return true;
    return false;
}

void probes_check_spans(struct task *task, uint64_t time, const struct unwind_result *result)
{
    enum {
        NEWEST_CHECKED = 8
    };
    if (!result->count)
        return;
    for (size_t i = task->spans.count; i-- > 0 && i + NEWEST_CHECKED >= task->spans.count;) {
        struct open_span *span = &task->spans.items[i];
        if (span->kind != SPAN_FUNCTION || (span->left_at && !span->has_escaped))
            continue;
        if (has_frame(result, span->caller)) {
            span->left_at = 0;
            continue;
        }
        if (!span->left_at &&
            (result->cut == CUT_NONE || result->frames[result->count - 1].stack_pointer > span->sp))
            span->left_at = MAX_OF(time, span->since);
        span->has_escaped = false;
    }
}

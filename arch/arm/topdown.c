#include "arch/topdown.h"

#include "base/macros.h"

#include <stddef.h>

enum {
    IMPLEMENTER_ARM = 0x41,
    CORTEX_A53 = 0xd03,
    NEOVERSE_N2 = 0xd49,
    NEOVERSE_N2_MENDED = 0x03 /* r0p3 */
};

static const struct topdown_core specified_cores[] = {
    {0xd40, 8, .frontend_penalty = 4},                               /* Neoverse V1 */
    {NEOVERSE_N2, 5, .frontend_penalty = 1, .backend_penalty = 3},   /* Neoverse N2 */
    {0xd4f, 8, .frontend_penalty = 1, .backend_penalty = 3},         /* Neoverse V2 */
    {0xd84, 10, .counts_flushes = true},                             /* Neoverse V3 */
    {0xd8e, 5, .counts_flushes = true},                              /* Neoverse N3 */
    {0xd85, 10, .counts_flushes = true},                             /* Cortex-X925 */
    {0xd87, 5, .counts_flushes = true},                              /* Cortex-A725 */
    {0xd8a, 3, .counts_flushes = true},                              /* C1-Nano */
    {0xd8b, 5, .counts_flushes = true, .sleeps_in_backend = true},   /* C1-Pro */
    {0xd8c, 10, .counts_flushes = true, .sleeps_in_frontend = true}, /* C1-Ultra */
    {0xd90, 10, .counts_flushes = true, .sleeps_in_frontend = true}, /* C1-Premium */
};

/* 0 for another maker's core. */
static uint64_t part_of(uint64_t midr)
{
    return bit_field(midr, 24, 8) == IMPLEMENTER_ARM ? bit_field(midr, 4, 12) : 0;
}

struct topdown_core topdown_core_of(uint64_t midr)
{
    struct topdown_core core = {0};
    for (size_t i = 0; i < COUNT_OF(specified_cores); i++)
        if (specified_cores[i].part == part_of(midr))
            core = specified_cores[i];
    const uint64_t revision = bit_field(midr, 20, 4) << 4 | bit_field(midr, 0, 4);
    core.counts_extra_slot = core.part == NEOVERSE_N2 && revision < NEOVERSE_N2_MENDED;
    return core;
}

const struct named_event *topdown_event(const struct topdown_core *core, enum topdown_input input)
{
    static const struct named_event events[] = {
        [INPUT_CYCLES] = {0x11, "cpu_cycles"},
        [INPUT_FRONTEND_SLOTS] = {0x3e, "stall_slot_frontend"},
        [INPUT_BACKEND_SLOTS] = {0x3d, "stall_slot_backend"},
        [INPUT_STALLED_SLOTS] = {0x3f, "stall_slot"},
        [INPUT_ISSUED] = {0x3b, "op_spec"},
        [INPUT_RETIRED] = {0x3a, "op_retired"},
        [INPUT_MISPREDICTIONS] = {0x10, "br_mis_pred"},
        [INPUT_FLUSH_CYCLES] = {0x8162, "stall_frontend_flush"},
        [INPUT_SLEEPING_CYCLES] = {0x225, "imp_wfx_clock_cycles"},
    };
    const bool is_needless =
        (input == INPUT_MISPREDICTIONS && !core->frontend_penalty) ||
        (input == INPUT_FLUSH_CYCLES && !core->counts_flushes) ||
        (input == INPUT_SLEEPING_CYCLES && !core->sleeps_in_frontend && !core->sleeps_in_backend);
    return is_needless ? NULL : &events[input];
}

const struct named_event *topdown_stall_events(uint64_t midr, bool *are_common)
{
    static const struct named_event common[] = {{0x23, "stall_frontend"}, {0x24, "stall_backend"}, {0}};
    static const struct named_event cortex_a53[MAX_STALL_EVENTS + 1] = {
        {0xe1, "stall_icache_miss"},     {0xe2, "stall_itlb_miss"},      {0xe3, "stall_predecode"},
        {0xe0, "stall_other_fetch"},     {0xe7, "stall_load_miss"},      {0xe8, "stall_store"},
        {0xe5, "stall_address_operand"}, {0xe6, "stall_simd_interlock"}, {0xe4, "stall_other_interlock"},
    };
    *are_common = part_of(midr) != CORTEX_A53;
    return *are_common ? common : cortex_a53;
}

bool topdown_compute(const struct topdown_core *core, unsigned slots, const double counts[INPUT_COUNT],
                     struct topdown_result *result)
{
    const double asleep = counts[INPUT_SLEEPING_CYCLES];
    const double cycles = counts[INPUT_CYCLES] - asleep;
    const double issued = counts[INPUT_ISSUED];
    if (cycles <= 0 || issued <= 0 || counts[INPUT_STALLED_SLOTS] <= 0)
        return false;
    if (!slots)
        slots = (unsigned)MAX_OF(MIN_OF((counts[INPUT_STALLED_SLOTS] + issued) / cycles, UINT8_MAX) + 0.5, 1);
    const double all = slots * cycles;
    const double extra = core->counts_extra_slot ? cycles : 0;
    const double frontend_asleep = core->sleeps_in_frontend ? asleep : 0;
    const double stalled = counts[INPUT_STALLED_SLOTS] - extra - slots * asleep;
    const double frontend = counts[INPUT_FRONTEND_SLOTS] - extra - slots * frontend_asleep;
    const double backend = counts[INPUT_BACKEND_SLOTS] - slots * (asleep - frontend_asleep);
    /* Recovering from a wrong guess is counted as a stall, but belongs to bad speculation. */
    const double frontend_recovery = (counts[INPUT_FLUSH_CYCLES] - frontend_asleep +
                                      core->frontend_penalty * counts[INPUT_MISPREDICTIONS]) /
                                     cycles;
    const double backend_recovery = core->backend_penalty * counts[INPUT_MISPREDICTIONS] / cycles;
    const double used = 1 - stalled / all;
    const double kept = counts[INPUT_RETIRED] / issued;
    *result = (struct topdown_result){
        .shares = {[SHARE_FRONTEND] = frontend / all - frontend_recovery,
                   [SHARE_BACKEND] = backend / all - backend_recovery,
                   [SHARE_BAD_SPECULATION] = used * (1 - kept) + frontend_recovery + backend_recovery,
                   [SHARE_RETIRING] = used * kept},
        .slots = slots,
        .accounted = (stalled + issued) / all,
    };
    return true;
}

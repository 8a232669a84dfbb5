#include "arch/arm/events.h"

#include "base/macros.h"

static const struct event_run runs[] = {
    {0x00, "sw_incr l1i_cache_refill l1i_tlb_refill l1d_cache_refill l1d_cache l1d_tlb_refill ld_retired "
           "st_retired inst_retired exc_taken exc_return cid_write_retired pc_write_retired br_immed_retired "
           "br_return_retired unaligned_ldst_retired"},
    {0x10,
     "br_mis_pred cpu_cycles br_pred mem_access l1i_cache l1d_cache_wb l2d_cache l2d_cache_refill "
     "l2d_cache_wb bus_access memory_error inst_spec ttbr_write_retired bus_cycles - l1d_cache_allocate"},
    {0x20, "l2d_cache_allocate br_retired br_mis_pred_retired stall_frontend stall_backend l1d_tlb l1i_tlb "
           "l2i_cache l2i_cache_refill l3d_cache_allocate l3d_cache_refill l3d_cache l3d_cache_wb "
           "l2d_tlb_refill l2i_tlb_refill l2d_tlb"},
    {0x30, "l2i_tlb remote_access ll_cache ll_cache_miss dtlb_walk itlb_walk ll_cache_rd ll_cache_miss_rd "
           "remote_access_rd l1d_cache_lmiss_rd op_retired op_spec stall stall_slot_backend "
           "stall_slot_frontend stall_slot"},
    {0x40, "l1d_cache_rd l1d_cache_wr l1d_cache_refill_rd l1d_cache_refill_wr l1d_cache_refill_inner "
           "l1d_cache_refill_outer l1d_cache_wb_victim l1d_cache_wb_clean l1d_cache_inval - - - "
           "l1d_tlb_refill_rd l1d_tlb_refill_wr l1d_tlb_rd l1d_tlb_wr"},
    {0x50,
     "l2d_cache_rd l2d_cache_wr l2d_cache_refill_rd l2d_cache_refill_wr - - l2d_cache_wb_victim "
     "l2d_cache_wb_clean l2d_cache_inval - - - l2d_tlb_refill_rd l2d_tlb_refill_wr l2d_tlb_rd l2d_tlb_wr"},
    {0x60, "bus_access_rd bus_access_wr bus_access_shared bus_access_not_shared bus_access_normal "
           "bus_access_periph mem_access_rd mem_access_wr unaligned_ld_spec unaligned_st_spec "
           "unaligned_ldst_spec - ldrex_spec strex_pass_spec strex_fail_spec strex_spec"},
    {0x70, "ld_spec st_spec ldst_spec dp_spec ase_spec vfp_spec pc_write_spec crypto_spec br_immed_spec "
           "br_return_spec br_indirect_spec - isb_spec dsb_spec dmb_spec"},
    {0x81, "exc_undef exc_svc exc_pabort exc_dabort - exc_irq exc_fiq exc_smc - exc_hvc exc_trap_pabort "
           "exc_trap_dabort exc_trap_other exc_trap_irq exc_trap_fiq rc_ld_spec rc_st_spec"},
    {0xa0, "l3d_cache_rd l3d_cache_wr l3d_cache_refill_rd l3d_cache_refill_wr - - l3d_cache_wb_victim "
           "l3d_cache_wb_clean l3d_cache_inval"},
    {0x4000, "sample_pop sample_feed sample_filtrate sample_collision cnt_cycles stall_backend_mem "
             "l1i_cache_lmiss - - l2d_cache_lmiss_rd l2i_cache_lmiss l3d_cache_lmiss_rd trb_wrap - trb_trig"},
    {0x4020, "ldst_align_lat ld_align_lat st_align_lat - mem_access_checked mem_access_checked_rd "
             "mem_access_checked_wr"},
    {0},
};

static const struct event_ratio ratios[] = {
    {0x23, 0x11, "% of cycles"},
    {0x24, 0x11, "% of cycles"},
    {0x22, 0x21, "% of branches"},
    {0x10, 0x12, "% of predictable branches"},
    {0x01, 0x14, "% of L1I accesses"},
    {0x03, 0x04, "% of L1D accesses"},
    {0x17, 0x16, "% of L2 accesses"},
    {0x2a, 0x2b, "% of L3 accesses"},
    {0x37, 0x36, "% of last-level reads"},
    {0x02, 0x26, "% of L1I TLB accesses"},
    {0x05, 0x25, "% of L1D TLB accesses"},
    {0x2d, 0x2f, "% of L2 TLB accesses"},
    {0},
};

const struct architectural_events arm_events = {runs, ratios, .cycles = 0x11, .instructions = 0x08};

const char *midr_core_name(uint64_t midr)
{
    static const struct {
        uint16_t part;
        char name[14];
    } cores[] = {
        {0xd03, "cortex_a53"},  {0xd04, "cortex_a35"},  {0xd05, "cortex_a55"},  {0xd07, "cortex_a57"},
        {0xd08, "cortex_a72"},  {0xd09, "cortex_a73"},  {0xd0a, "cortex_a75"},  {0xd0b, "cortex_a76"},
        {0xd0d, "cortex_a77"},  {0xd41, "cortex_a78"},  {0xd44, "cortex_x1"},   {0xd46, "cortex_a510"},
        {0xd47, "cortex_a710"}, {0xd48, "cortex_x2"},   {0xd4d, "cortex_a715"}, {0xd4e, "cortex_x3"},
        {0xd80, "cortex_a520"}, {0xd81, "cortex_a720"}, {0xd82, "cortex_x4"},   {0xd85, "cortex_x925"},
        {0xd87, "cortex_a725"},
    };
    const bool is_made_by_arm = bit_field(midr, 24, 8) == 0x41;
    for (size_t i = 0; is_made_by_arm && i < COUNT_OF(cores); i++)
        if (cores[i].part == bit_field(midr, 4, 12))
            return cores[i].name;
    return NULL;
}

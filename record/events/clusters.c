#include "record/events/spec.h"

#include <inttypes.h>

#define MIDR_CORE_MASK UINT64_C(0xff00fff0)

enum {
    IMPLEMENTER_ARM = 0x41
};

static void append_core_name(struct buffer *out, uint64_t midr)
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
    const uint64_t implementer = bit_field(midr, 24, 8);
    const uint64_t part = bit_field(midr, 4, 12);
    for (size_t i = 0; implementer == IMPLEMENTER_ARM && i < COUNT_OF(cores); i++)
        if (cores[i].part == part) {
            buffer_printf(out, "%s", cores[i].name);
            return;
        }
    buffer_printf(out, "core_%02" PRIx64 "_%03" PRIx64, implementer, part);
}

uint64_t pmu_read_midr(int cpu)
{
    return sysfs_number(0, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu);
}

static uint64_t core_kind(int cpu)
{
    return pmu_read_midr(cpu) & MIDR_CORE_MASK;
}

/* Moves the CPUs of one kind from `left` to `alike`, and drops those that do not tell theirs. */
static void take_alike(cpu_set_t *left, uint64_t kind, cpu_set_t *alike)
{
    CPU_ZERO(alike);
    for (int cpu = -1; (cpu = cpu_set_next(left, cpu)) >= 0;) {
        const uint64_t own = core_kind(cpu);
        if (own == kind)
            CPU_SET(cpu, alike);
        if (own == kind || own == 0)
            CPU_CLR(cpu, left);
    }
}

static void append_by_id_register(struct buffer *out)
{
    cpu_set_t left;
    cpu_set_online(&left);
    bool is_first = true;
    for (int cpu; (cpu = cpu_set_next(&left, -1)) >= 0; is_first = false) {
        const uint64_t kind = core_kind(cpu);
        if (kind == 0)
            return;
        cpu_set_t alike;
        take_alike(&left, kind, &alike);
        if (is_first && CPU_COUNT(&left) == 0)
            return;
        buffer_printf(out, "%s", is_first ? "" : " ");
        append_core_name(out, kind);
        buffer_u8(out, ':');
        cpu_set_append(out, &alike);
    }
}

void pmu_append_clusters(struct buffer *out)
{
    struct pmu_list pmus = {0};
    if (pmu_list_read(&pmus, NULL) != STATUS_OK || pmus.core_count < 2) {
        append_by_id_register(out);
    } else {
        const char *separator = "";
        VEC_EACH (pmu, &pmus.all)
            if (pmu->kind == PMU_CORE) {
                buffer_printf(out, "%s%s:", separator, pmu->name);
                cpu_set_append(out, &pmu->cpus);
                separator = " ";
            }
    }
    pmu_list_free(&pmus);
}

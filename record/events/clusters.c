#include "record/events/spec.h"

#include <inttypes.h>

#define MIDR_CORE_MASK UINT64_C(0xff00fff0)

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
        if (midr_core_name(kind))
            buffer_printf(out, "%s:", midr_core_name(kind));
        else
            buffer_printf(out, "core_%02" PRIx64 "_%03" PRIx64 ":", bit_field(kind, 24, 8),
                          bit_field(kind, 4, 12));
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

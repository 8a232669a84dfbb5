#include "record/events/trial.h"

#include <errno.h>
#include <inttypes.h>

#define MIDR_CORE_MASK UINT64_C(0xff00fff0)

uint64_t pmu_read_midr(int cpu)
{
    return sysfs_number(0, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu);
}

uint64_t pmu_take_alike_cpus(cpu_set_t *left, cpu_set_t *alike)
{
    uint64_t first = 0;
    CPU_ZERO(alike);
    for (int cpu = -1; (cpu = cpu_set_next(left, cpu)) >= 0;) {
        const uint64_t own = pmu_read_midr(cpu);
        first = first ? first : own;
        if (own && !((own ^ first) & MIDR_CORE_MASK))
            CPU_SET(cpu, alike);
        if (!own || CPU_ISSET(cpu, alike))
            CPU_CLR(cpu, left);
    }
    return first;
}

void pmu_append_core_name(struct buffer *out, uint64_t midr)
{
    if (!midr || midr_core_name(midr))
        buffer_text(out, midr ? midr_core_name(midr) : "cpu");
    else
        buffer_printf(out, "core_%02" PRIx64 "_%03" PRIx64, bit_field(midr, 24, 8), bit_field(midr, 4, 12));
}

static void append_by_id_register(struct buffer *out)
{
    cpu_set_t left;
    cpu_set_t alike;
    cpu_set_online(&left);
    bool is_first = true;
    for (uint64_t midr; (midr = pmu_take_alike_cpus(&left, &alike)); is_first = false) {
        if (is_first && CPU_COUNT(&left) == 0)
            return;
        buffer_text(out, is_first ? "" : " ");
        pmu_append_core_name(out, midr);
        buffer_u8(out, ':');
        cpu_set_append(out, &alike);
    }
}

void pmu_find_uncounted_cpus(const struct pmu_list *pmus, cpu_set_t *uncounted)
{
    const struct perf_attr cycles = {.flags = ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_EXCLUDE_GUEST};
    cpu_set_online(uncounted);
    for (int cpu = -1; (cpu = cpu_set_next(uncounted, cpu)) >= 0;) {
        bool is_counted = !pmus->core_count && trial_errno(&cycles, (struct placement){0, cpu, -1}) != ENOENT;
        VEC_EACH (pmu, &pmus->all)
            is_counted |= pmu->kind == PMU_CORE && CPU_ISSET(cpu, &pmu->cpus);
        if (is_counted)
            CPU_CLR(cpu, uncounted);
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

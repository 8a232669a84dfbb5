#include "record/events/pmu.h"

#include "base/parse.h"
#include "record/events/spec.h"

#include <inttypes.h>

enum aux_pmu pmu_aux_kind(const char *name)
{
    if (strcmp(name, "cs_etm") == 0)
        return AUX_PMU_CORESIGHT;
    if (text_starts_with(name, "arm_spe"))
        return AUX_PMU_SPE;
    const bool is_other =
        !strcmp(name, "intel_pt") || !strcmp(name, "intel_bts") || text_starts_with(name, "hisi_ptt");
    return is_other ? AUX_PMU_OTHER : AUX_PMU_NONE;
}

const char *pmu_aux_advice(enum aux_pmu kind)
{
    if (kind == AUX_PMU_CORESIGHT)
        return "it takes trace units in the device tree, firmware that allows trace, and the drivers: run "
               "`modprobe -a coresight-etm4x coresight-tmc coresight-funnel coresight-trbe` as root";
    if (kind == AUX_PMU_SPE)
        return "it takes a CPU with SPE, firmware that describes it, kpti=off on the kernel's command line, "
               "and the driver: run `modprobe arm_spe_pmu` as root";
    return "it takes other hardware";
}

static bool read_cpus(struct pmu *pmu, const char *file)
{
    struct sysfs_line line;
    cpu_set_t cpus;
    if (!sysfs_line(&line, PMU_FOLDER "/%s/%s", pmu->name, file) ||
        !cpu_set_parse(bytes_of_string(line.text), &cpus))
        return false;
    pmu->cpus = cpus;
    return true;
}

static enum pmu_kind classify(struct pmu *pmu)
{
    const bool has_mask = read_cpus(pmu, "cpumask");
    if (pmu_aux_kind(pmu->name) != AUX_PMU_NONE)
        return PMU_AUX;
    if (has_mask)
        return PMU_UNCORE;
    /* Arm PMUs had no `cpus` file before Linux 4.9. */
    const bool is_core =
        read_cpus(pmu, "cpus") || !strcmp(pmu->name, "cpu") || text_starts_with(pmu->name, "armv");
    return is_core ? PMU_CORE : PMU_OTHER;
}

enum status pmu_list_read(struct pmu_list *list, struct error *error)
{
    if (list->is_read)
        return STATUS_OK;
    list->is_read = true;
    cpu_set_possible(&list->possible_cpus);
    struct name_list names = {0};
    if (sysfs_list(&names, &list->memory, PMU_FOLDER) == STATUS_NO_MEMORY)
        return FAIL_NO_MEMORY(error);
    VEC_EACH (name, &names) {
        const int64_t type = sysfs_number(-1, PMU_FOLDER "/%s/type", *name);
        if (type < 0)
            continue;
        struct pmu pmu = {.name = *name, .type = type, .cpus = list->possible_cpus};
        pmu.kind = classify(&pmu);
        if (!VEC_PUSH(&list->all, pmu))
            return FAIL_NO_MEMORY(error);
        list->core_count += pmu.kind == PMU_CORE;
    }
    return STATUS_OK;
}

void pmu_list_free(struct pmu_list *list)
{
    VEC_FREE(&list->all);
    arena_free(&list->memory);
    *list = (struct pmu_list){0};
}

const struct pmu *pmu_find(const struct pmu_list *list, const char *name)
{
    VEC_EACH (pmu, &list->all)
        if (strcmp(pmu->name, name) == 0)
            return pmu;
    return NULL;
}

/* A value's bits are spread over the set bits of `mask`, lowest first. */
struct term_format {
    uint64_t *word;
    uint64_t mask;
};

static uint64_t *config_word(struct perf_attr *attr, struct bytes name)
{
    static const char *const names[] = {"config", "config1", "config2", "config3", "config4"};
    uint64_t *const words[] = {&attr->config, &attr->config1, &attr->config2, &attr->config3, &attr->config4};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_is(name, names[i]))
            return words[i];
    return NULL;
}

/* Reads "config1:0-7,32-35". The names of the config words themselves are terms of every PMU. */
static bool read_format(const char *pmu, const char *term, struct perf_attr *attr, struct term_format *format)
{
    *format = (struct term_format){config_word(attr, bytes_of_string(term)), UINT64_MAX};
    if (format->word)
        return true;
    struct sysfs_line line;
    if (!sysfs_line(&line, PMU_FOLDER "/%s/format/%s", pmu, term))
        return false;
    struct cursor cursor = cursor_over(bytes_of_string(line.text));
    *format = (struct term_format){config_word(attr, cursor_until(&cursor, ':')), 0};
    cpu_set_t bits;
    if (!cpu_set_parse(cursor_bytes(&cursor, cursor_left(&cursor)), &bits) || cpu_set_next(&bits, 63) >= 0)
        return false;
    for (int bit = -1; (bit = cpu_set_next(&bits, bit)) >= 0;)
        format->mask |= BIT(bit);
    return format->word != NULL;
}

enum status pmu_set_term(const char *pmu, const char *term, uint64_t value, struct perf_attr *attr,
                         struct error *error)
{
    struct term_format format;
    if (!read_format(pmu, term, attr, &format))
        return FAIL(error, STATUS_NOT_FOUND, "%s has no term '%s'", pmu, term);
    const uint64_t largest = bit_field(UINT64_MAX, 0, __builtin_popcountll(format.mask));
    if (value > largest)
        return FAIL(error, STATUS_USAGE, "%s's term '%s' is at most 0x%" PRIx64 ", not 0x%" PRIx64, pmu, term,
                    largest, value);
    *format.word &= ~format.mask;
    for (uint64_t left = format.mask; left; left &= left - 1, value >>= 1)
        if (value & 1)
            *format.word |= left & -left;
    return STATUS_OK;
}

uint64_t pmu_get_term(const char *pmu, const char *term, const struct perf_attr *attr)
{
    struct perf_attr copy = *attr;
    struct term_format format;
    if (!read_format(pmu, term, &copy, &format))
        return 0;
    uint64_t value = 0;
    unsigned bit = 0;
    for (uint64_t left = format.mask; left; left &= left - 1, bit++)
        if (*format.word & left & -left)
            value |= BIT(bit);
    return value;
}

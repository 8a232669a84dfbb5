#include "record/events/sample_options.h"

#include "base/parse.h"

#include <stdio.h>
#include <strings.h>

static bool is_word(struct bytes text, const char *word)
{
    return word && text.size && text.size == strlen(word) &&
           strncasecmp((const char *)text.data, word, text.size) == 0;
}

uint64_t register_bits(const struct arch *arch, unsigned bit)
{
    if (!arch->register_names[bit] || arch->upper_halves & BIT(bit))
        return 0;
    return BIT(bit) | (arch->upper_halves & BIT(bit) << 1);
}

static enum status find_register(const struct arch *arch, struct bytes name, unsigned *found,
                                 struct error *error)
{
    name = text_trim(name);
    char known[512] = "";
    for (*found = 0; *found < 64; ++*found) {
        if (!register_bits(arch, *found))
            continue;
        if (is_word(name, arch->register_names[*found]) || is_word(name, arch->register_aliases[*found]))
            return STATUS_OK;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", arch->register_names[*found]);
    }
    return FAIL(error, STATUS_USAGE, "%s has no register '%.*s'; choose among%s", arch->name, (int)name.size,
                name.size ? (const char *)name.data : "", known);
}

enum status parse_register_list(const char *text, uint64_t *mask, struct error *error)
{
    const struct arch *arch = kernel_arch();
    *mask = *text ? 0 : arch->general_registers;
    for (struct cursor list = cursor_over(bytes_of_string(text)); cursor_left(&list);) {
        const struct bytes item = text_trim(cursor_until(&list, ','));
        if (is_word(item, "all")) {
            *mask |= arch->general_registers;
            continue;
        }
        struct cursor range = cursor_over(item);
        unsigned first;
        TRY(find_register(arch, cursor_until(&range, '-'), &first, error));
        unsigned last = first;
        if (cursor_left(&range))
            TRY(find_register(arch, cursor_bytes(&range, cursor_left(&range)), &last, error));
        for (unsigned bit = MIN_OF(first, last); bit <= MAX_OF(first, last); bit++)
            *mask |= register_bits(arch, bit);
    }
    return STATUS_OK;
}

const char *const branch_filter_names[BRANCH_FILTER_COUNT] = {
    "u",    "k",     "hv",      "any",  "any_call", "any_ret",   "ind_call",  "abort_tx", "in_tx", "no_tx",
    "cond", "stack", "ind_jmp", "call", "no_flags", "no_cycles", "save_type", "hw_index", "priv",  "counter",
};

static enum status add_filter(struct bytes name, uint64_t *branch_type, struct error *error)
{
    char known[512] = "";
    for (size_t bit = 0; bit < BRANCH_FILTER_COUNT; bit++) {
        if (is_word(name, branch_filter_names[bit])) {
            *branch_type |= BIT(bit);
            return STATUS_OK;
        }
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", branch_filter_names[bit]);
    }
    return FAIL(error, STATUS_USAGE, "'%.*s' is not a branch filter; choose among%s", (int)name.size,
                name.size ? (const char *)name.data : "", known);
}

enum status parse_branch_filter(const char *text, uint64_t *branch_type, struct error *error)
{
    *branch_type = BRANCH_TYPE_SAVE | BRANCH_PRIV_SAVE;
    for (struct cursor list = cursor_over(bytes_of_string(text)); cursor_left(&list);)
        TRY(add_filter(text_trim(cursor_until(&list, ',')), branch_type, error));
    *branch_type |= *branch_type & BRANCH_KINDS ? 0 : BRANCH_ANY;
    return STATUS_OK;
}

static enum status add_loads_and_stores(struct event_list *list, const struct pmu *pmu, struct error *error)
{
    /* Since Sapphire Rapids, loads report their source only in a group that this event leads. */
    const char *name = pmu->name;
    char text[512];
    if (sysfs_exists(PMU_FOLDER "/%s/events/mem-loads-aux", name))
        snprintf(text, sizeof text,
                 "{%s/mem-loads-aux,name=mem-loads-aux/,%s/mem-loads,ldlat=30,name=mem-loads/P}", name, name);
    else
        snprintf(text, sizeof text, "%s/mem-loads,ldlat=30,name=mem-loads/P", name);
    TRY(event_list_parse(list, text, error));
    if (!sysfs_exists(PMU_FOLDER "/%s/events/mem-stores", name))
        return STATUS_OK;
    snprintf(text, sizeof text, "%s/mem-stores,name=mem-stores/P", name);
    return event_list_parse(list, text, error);
}

enum status event_list_add_memory(struct event_list *list, const struct notifier *notifier,
                                  struct error *error)
{
    const size_t first = list->specs.count;
    TRY(pmu_list_read(&list->pmus, error));
    VEC_EACH (pmu, &list->pmus.all) {
        if (pmu_aux_kind(pmu->name) == AUX_PMU_SPE)
            return event_list_parse(
                list, "arm_spe/ts_enable=1,load_filter=1,store_filter=1,jitter=1,name=arm_spe/", error);
        if (strcmp(pmu->name, "ibs_op") == 0)
            return event_list_parse(list, "ibs_op/name=ibs_op/", error);
        if (pmu->kind == PMU_CORE && sysfs_exists(PMU_FOLDER "/%s/events/mem-loads", pmu->name))
            TRY(add_loads_and_stores(list, pmu, error));
    }
    if (list->specs.count > first)
        return STATUS_OK;
    notify(notifier, "this device cannot sample loads and stores (on Arm that takes SPE: see `eprof probe`); "
                     "sampling the addresses of page faults instead");
    return event_list_parse(list, "page-faults", error);
}

#include "base/escape.h"
#include "base/json.h"
#include "record/events/names.h"
#include "record/events/tracefs.h"
#include "record/events/trial.h"
#include "record/verbs.h"

#include <fnmatch.h>
#include <inttypes.h>

struct list_settings {
    bool json;
    bool all;
};

static const struct {
    const char *word;
    const char *short_word;
    const char *title;
} kinds[NAME_KIND_COUNT] = {
    [NAME_HARDWARE] = {"hardware", "hw", "Hardware events"},
    [NAME_SOFTWARE] = {"software", "sw", "Software events"},
    [NAME_CACHE] = {"cache", "hwcache", "Cache events"},
    [NAME_RAW] = {"arm", /* NOT A CPU: users type this word. */
                  "raw", "Arm's events (a CPU counts nothing for one that it lacks)"},
    [NAME_SYSFS] = {"pmu", "pmu", "Events that the PMUs list"},
    [NAME_TRACEPOINT] = {"tracepoint", "tracepoints", "Tracepoints"},
};

struct listing {
    const struct invocation *invocation;
    const struct list_settings *settings;
    struct event_list trials;
    struct json json;
    size_t shown;
    size_t shown_of_kind;
    size_t unshown_tracepoints;
};

static bool names_kind(const char *word, enum name_kind kind)
{
    return strcmp(word, kinds[kind].word) == 0 || strcmp(word, kinds[kind].short_word) == 0;
}

static bool word_selects(const char *word, enum name_kind kind, const char *name)
{
    for (enum name_kind other = 0; other < NAME_KIND_COUNT; other++)
        if (names_kind(word, other))
            return other == kind;
    return strpbrk(word, "*?[") ? fnmatch(word, name, 0) == 0 : strcasestr(name, word) != NULL;
}

static bool is_selected(const struct invocation *invocation, const struct event_name *entry, const char *name)
{
    for (char *const *word = invocation->operands; *word; word++)
        if (word_selects(*word, entry->kind, name) || word_selects(*word, entry->kind, entry->name))
            return true;
    return invocation->operand_count == 0;
}

/* What is merely forbidden still exists. */
static bool is_available(struct listing *listing, const struct event_name *entry)
{
    if (entry->kind >= NAME_SYSFS)
        return true;
    listing->trials.specs.count = 0;
    event_list_parse(&listing->trials, entry->name, NULL);
    VEC_EACH (spec, &listing->trials.specs) {
        spec->attr.flags |= ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_EXCLUDE_GUEST;
        if (!spec->remark && !refusal_is_lack(trial_errno(&spec->attr, trial_placement(&spec->cpus, 0))))
            return true;
    }
    return false;
}

static void describe(const struct event_name *entry, struct sysfs_line *detail)
{
    snprintf(detail->text, sizeof detail->text, "%s", entry->other_name ? entry->other_name : "");
    if (entry->kind == NAME_RAW)
        snprintf(detail->text, sizeof detail->text, "r%" PRIx64, entry->config);
    if (entry->pmu)
        sysfs_line(detail, PMU_FOLDER "/%s/events/%s", entry->pmu->name, entry->name);
}

static void print_json(struct listing *listing, const struct event_name *entry, const char *name,
                       const char *detail, bool is_present)
{
    json_object(&listing->json, NULL);
    json_string(&listing->json, "name", name);
    json_string(&listing->json, "kind", kinds[entry->kind].word);
    json_string(&listing->json, "same_as", detail);
    json_bool(&listing->json, "available", is_present);
    json_end(&listing->json);
}

static void print_line(struct listing *listing, const struct event_name *entry, const char *name,
                       const char *detail, bool is_present)
{
    if (listing->shown_of_kind == 0)
        printf("%s%s:\n", listing->shown ? "\n" : "", kinds[entry->kind].title);
    fputs("  ", stdout);
    escape_print(stdout, name, ESCAPE_TERMINAL);
    if (*detail || !is_present)
        printf("%*s", MAX_OF(48 - (int)strlen(name), 1), "");
    escape_print(stdout, detail, ESCAPE_TERMINAL);
    printf("%s%s\n", *detail && !is_present ? " " : "", is_present ? "" : "(not on this device)");
}

static enum status list_entry(void *context, const struct event_name *entry)
{
    struct listing *listing = context;
    char name[600];
    if (entry->pmu)
        snprintf(name, sizeof name, "%s/%s/", entry->pmu->name, entry->name);
    else
        snprintf(name, sizeof name, "%s", entry->name);
    if (!is_selected(listing->invocation, entry, name))
        return STATUS_OK;
    const bool is_overview = !listing->invocation->operand_count && !listing->settings->json;
    if (entry->kind == NAME_TRACEPOINT && is_overview && !listing->settings->all) {
        listing->unshown_tracepoints++;
        return STATUS_OK;
    }
    const bool is_present = is_available(listing, entry);
    if (!is_present && !listing->settings->all)
        return STATUS_OK;
    struct sysfs_line detail;
    describe(entry, &detail);
    (listing->settings->json ? print_json : print_line)(listing, entry, name, detail.text, is_present);
    listing->shown++;
    listing->shown_of_kind++;
    return STATUS_OK;
}

static void print_other_forms(const struct listing *listing)
{
    printf("\nOther forms:\n"
           "  rNNN                                            a raw event, by its hexadecimal number\n"
           "  PMU/TERM=VALUE,.../                             `eprof probe` lists each PMU's terms\n"
           "  kprobe:FUNCTION, kretprobe:FUNCTION             each call or return in the kernel\n"
           "  uprobe:FILE:FUNCTION, uretprobe:FILE:FUNCTION   each call or return in a program\n"
           "  mem:ADDRESS[/LENGTH][:r|w|rw|x]                 a hardware breakpoint\n");
    const char *folder;
    struct error error;
    if (tracefs_find(&folder, &error) != STATUS_OK)
        printf("  SYSTEM:TRACEPOINT%31s%s\n", "", error.message);
    else if (listing->unshown_tracepoints)
        printf("  SYSTEM:TRACEPOINT%31s`eprof list tracepoint` lists all %zu\n", "",
               listing->unshown_tracepoints);
}

static enum status refuse_words(struct invocation *invocation)
{
    const char *word = invocation->operands[0];
    const char *folder;
    if (names_kind(word, NAME_TRACEPOINT) || strchr(word, ':'))
        TRY(tracefs_find(&folder, &invocation->error));
    return FAIL(&invocation->error, STATUS_NOT_FOUND,
                "no event of this device matches '%s'; --all adds those that it lacks", word);
}

static enum status run_list(struct invocation *invocation)
{
    struct listing listing = {invocation, invocation->settings,
                              .json = {stdout, .line_depth = 1, .is_spaced = true}};
    const enum status status = pmu_list_read(&listing.trials.pmus, &invocation->error);
    const bool is_json = listing.settings->json;
    if (is_json)
        json_array(&listing.json, NULL);
    for (enum name_kind kind = 0; status == STATUS_OK && kind < NAME_KIND_COUNT; kind++) {
        listing.shown_of_kind = 0;
        event_names_walk(kind, &listing.trials.pmus, &(struct name_visitor){list_entry, &listing});
    }
    event_list_free(&listing.trials);
    if (is_json)
        json_end(&listing.json);
    else if (invocation->operand_count == 0)
        print_other_forms(&listing);
    return status == STATUS_OK && invocation->operand_count && !listing.shown ? refuse_words(invocation)
                                                                              : status;
}

static const struct option_spec list_options[] = {
    {.name = "all",
     .kind = OPTION_FLAG,
     .field = offsetof(struct list_settings, all),
     .help = "Add every tracepoint, and the events that this device lacks."},
    {.name = "json",
     .kind = OPTION_FLAG,
     .field = offsetof(struct list_settings, json),
     .help = "Print a JSON array."},
    {0},
};

const struct verb list_verb = {
    .name = "list",
    .operands = "[KIND | PATTERN]...",
    .summary = "List the events that -e takes on this device.",
    .details =
        "A KIND is hw, sw, cache, arm, pmu or tracepoint. A PATTERN is part of a name, or has wildcards.\n\n"
        "  eprof list l1d\n"
        "  eprof list 'sched:*'\n",
    .groups = (const struct option_group[]){{"Options", list_options, 0}, {0}},
    .settings_size = sizeof(struct list_settings),
    .run = run_list,
};

/* Events that PMUs count: by name, or as PMU/term=value,.../. */
#include "base/parse.h"
#include "record/events/names.h"
#include "record/events/parser.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

struct term {
    char name[128];
    struct bytes value;
    bool has_value;
};

/* False at the end. A name that is too long is cut, and so unknown. */
static bool next_term(struct cursor *terms, struct term *term)
{
    while (cursor_left(terms)) {
        const struct bytes whole = text_trim(cursor_until(terms, ','));
        struct cursor parts = cursor_over(whole);
        const struct bytes name = cursor_until(&parts, '=');
        const struct bytes trimmed = text_trim(name);
        if (whole.size == 0)
            continue;
        snprintf(term->name, sizeof term->name, "%.*s", (int)trimmed.size, trimmed.data);
        term->has_value = name.size < whole.size;
        term->value = text_trim(cursor_bytes(&parts, cursor_left(&parts)));
        return true;
    }
    return false;
}

static bool has_term(struct bytes terms, const char *name)
{
    struct term term;
    for (struct cursor cursor = cursor_over(terms); next_term(&cursor, &term);)
        if (strcmp(term.name, name) == 0)
            return true;
    return false;
}

void event_default_term(struct event_spec *spec, const char *term, uint64_t value)
{
    if (!spec->terms || !has_term(bytes_of_string(spec->terms), term))
        pmu_set_term(spec->pmu, term, value, &spec->attr, NULL);
}

static enum status term_number(const struct term *term, uint64_t *value, struct error *error)
{
    *value = 1;
    if (term->has_value && !parse_number(term->value, value))
        return FAIL(error, STATUS_USAGE, "the term '%s' takes a number, such as 17 or 0x11", term->name);
    return STATUS_OK;
}

static enum status set_rate(struct event_spec *spec, const struct term *term, struct error *error)
{
    TRY(term_number(term, &spec->attr.sample_period, error));
    if (!term->has_value || spec->attr.sample_period == 0 || spec->attr.sample_period > INT64_MAX)
        return FAIL(error, STATUS_USAGE, "the term '%s' takes a number above 0", term->name);
    spec->attr.flags = (spec->attr.flags & ~ATTR_FREQ) | (strcmp(term->name, "freq") == 0 ? ATTR_FREQ : 0);
    spec->has_period = true;
    spec->counts_hits = false;
    return STATUS_OK;
}

static enum status set_aux_action(struct event_spec *spec, const struct term *term, struct error *error)
{
    static const char *const actions[] = {"start-paused", "pause", "resume"};
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        if (text_is(term->value, actions[i])) {
            spec->attr.aux_action = BIT(i);
            return STATUS_OK;
        }
    return FAIL(error, STATUS_USAGE, "aux-action is one of start-paused, pause and resume");
}

static enum status set_aux_sample_size(struct event_spec *spec, const struct term *term, struct error *error)
{
    /* As in perf: a record's 16-bit size must leave room for the rest of the sample. */
    uint64_t size;
    if (!parse_size(term->value, &size) || size > 60 * KIB)
        return FAIL(error, STATUS_USAGE, "aux-sample-size takes a size of at most 60K");
    spec->attr.aux_sample_size = size;
    return STATUS_OK;
}

static enum status set_name(struct event_parser *parser, struct event_spec *spec, struct bytes name)
{
    if (name.size >= 2 && name.data[0] == '\'' && name.data[name.size - 1] == '\'')
        name = (struct bytes){name.data + 1, name.size - 2};
    if (name.size == 0)
        return FAIL(parser->error, STATUS_USAGE, "the term 'name' needs a value, as in name=misses");
    return parser_keep(parser, name, &spec->name);
}

static void append_folder(struct buffer *out, const char *pmu, const char *folder,
                          struct suggestion *suggestion)
{
    struct arena memory = {0};
    struct name_list names = {0};
    sysfs_list(&names, &memory, PMU_FOLDER "/%s/%s", pmu, folder);
    VEC_EACH (name, &names) {
        buffer_printf(out, "%s, ", *name);
        suggestion_offer(suggestion, *name);
    }
    arena_free(&memory);
}

static enum status set_sink(struct event_spec *spec, const char *sink, struct error *error)
{
    const int64_t id = sysfs_number(-1, PMU_FOLDER "/%s/sinks/%s", spec->pmu, sink);
    if (id >= 0) {
        /* Kernels without that format file take the sink in the low half of config2. */
        if (pmu_set_term(spec->pmu, "sinkid", id, &spec->attr, NULL) != STATUS_OK)
            spec->attr.config2 |= (uint32_t)id;
        return STATUS_OK;
    }
    struct buffer sinks = {0};
    struct suggestion suggestion = {.typed = sink};
    append_folder(&sinks, spec->pmu, "sinks", &suggestion);
    error_format(error, "there is no sink '%s'; %schoose %sor leave it out", sink, suggestion.text,
                 buffer_string(&sinks));
    buffer_free(&sinks);
    return STATUS_USAGE;
}

static enum status refuse_term(const struct event_spec *spec, const char *name, struct error *error)
{
    struct buffer known = {0};
    struct suggestion suggestion = {.typed = name};
    append_folder(&known, spec->pmu, "events", &suggestion);
    known.size = 0;
    append_folder(&known, spec->pmu, "format", &suggestion);
    error_format(error, "%s has no term or event '%s'; %sits terms are %sconfig, period, freq and name",
                 *spec->pmu ? spec->pmu : "this event", name, suggestion.text, buffer_string(&known));
    buffer_free(&known);
    return STATUS_USAGE;
}

/* Fails with STATUS_NOT_FOUND when the PMU has no such field. */
static enum status set_field(struct event_spec *spec, const struct term *term, struct error *error)
{
    struct perf_attr scratch = {0};
    uint64_t value;
    TRY(pmu_set_term(spec->pmu, term->name, 0, &scratch, error));
    TRY(term_number(term, &value, error));
    if (spec->is_probe && (!strcmp(term->name, "config1") || !strcmp(term->name, "config2")))
        return FAIL(error, STATUS_USAGE, "a probe's %s comes from its function; drop that term", term->name);
    return pmu_set_term(spec->pmu, term->name, value, &spec->attr, error);
}

/* A named event of the PMU's own. */
struct alias {
    char name[128];
    struct sysfs_line terms;
};

static bool find_alias(const char *pmu, const char *name, struct alias *alias)
{
    if (!*pmu || strchr(name, '.') ||
        (size_t)snprintf(alias->name, sizeof alias->name, "%s", name) >= sizeof alias->name)
        return false;
    if (sysfs_line(&alias->terms, PMU_FOLDER "/%s/events/%s", pmu, alias->name))
        return true;
    for (char *letter = alias->name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return sysfs_line(&alias->terms, PMU_FOLDER "/%s/events/%s", pmu, alias->name);
}

/* The user's own terms, `typed`, win over the alias's, and must fill its blanks. */
static enum status apply_alias(struct event_parser *parser, struct event_spec *spec,
                               const struct alias *alias, struct bytes typed)
{
    struct term term;
    for (struct cursor cursor = cursor_over(bytes_of_string(alias->terms.text)); next_term(&cursor, &term);) {
        if (has_term(typed, term.name))
            continue;
        if (text_is(term.value, "?"))
            return FAIL(parser->error, STATUS_USAGE, "%s needs a value for '%s'; write %s/%s,%s=N/",
                        alias->name, term.name, spec->pmu, alias->name, term.name);
        if (strcmp(term.name, "period") != 0 && set_field(spec, &term, parser->error) != STATUS_OK)
            return FAIL(parser->error, STATUS_UNSUPPORTED,
                        "cannot use the kernel's definition of %s, '%s'; "
                        "give the event as rNNN",
                        alias->name, alias->terms.text);
    }
    struct sysfs_line line;
    if (sysfs_line(&line, PMU_FOLDER "/%s/events/%s.scale", spec->pmu, alias->name))
        spec->scale = strtod(line.text, NULL);
    if (sysfs_line(&line, PMU_FOLDER "/%s/events/%s.unit", spec->pmu, alias->name))
        return parser_keep(parser, bytes_of_string(line.text), &spec->unit);
    return STATUS_OK;
}

static bool parse_raw(const char *name, uint64_t *config)
{
    return name[0] == 'r' && parse_hex(bytes_of_string(name + 1), config);
}

/* Arm's PMUs tell which of the common events they implement, and count nothing for the others. */
static enum status warn_if_unlisted(struct event_parser *parser, struct event_spec *spec, const char *name)
{
    const uint64_t number = spec->attr.config;
    const bool is_common = (number > 0 && number < 0x40) || number >= 0x4000;
    if (!is_common || !sysfs_exists(PMU_FOLDER "/%s/events/cpu_cycles", spec->pmu))
        return STATUS_OK;
    char remark[320];
    snprintf(remark, sizeof remark, "%s does not list %s, so it may count nothing; see `eprof list pmu`",
             spec->pmu, name);
    return parser_keep(parser, bytes_of_string(remark), &spec->remark);
}

static void set_generic(const struct pmu_list *pmus, struct event_spec *spec,
                        const struct event_name *generic)
{
    const struct pmu *pmu = pmus->core_count > 1 ? pmu_find(pmus, spec->pmu) : NULL;
    spec->attr.type = generic->type;
    spec->attr.config = generic->config | (pmu ? (uint64_t)pmu->type << PERF_EXTENDED_TYPE_SHIFT : 0);
}

/* A term that is an event's name. Fails with STATUS_NOT_FOUND for any other. */
static enum status select_event(struct event_parser *parser, struct event_spec *spec, const char *name,
                                struct bytes typed)
{
    struct alias alias;
    struct event_name generic;
    uint64_t number;
    if (find_alias(spec->pmu, name, &alias))
        return apply_alias(parser, spec, &alias, typed);
    if (spec->is_core && generic_event_find(name, &generic) && generic.kind != NAME_SOFTWARE) {
        set_generic(&parser->list->pmus, spec, &generic);
        return STATUS_OK;
    }
    const bool is_raw = parse_raw(name, &number);
    if (!is_raw && !(spec->is_core && raw_event_find(name, &number)))
        return STATUS_NOT_FOUND;
    spec->attr.config = number;
    return is_raw ? STATUS_OK : warn_if_unlisted(parser, spec, name);
}

static enum status apply_term(struct event_parser *parser, struct event_spec *spec, const struct term *term,
                              struct bytes typed)
{
    if (strcmp(term->name, "period") == 0 || strcmp(term->name, "freq") == 0)
        return set_rate(spec, term, parser->error);
    if (strcmp(term->name, "name") == 0)
        return set_name(parser, spec, term->value);
    if (strcmp(term->name, "aux-action") == 0)
        return set_aux_action(spec, term, parser->error);
    if (strcmp(term->name, "aux-sample-size") == 0)
        return set_aux_sample_size(spec, term, parser->error);
    if (strcmp(term->name, "aux-output") == 0) {
        spec->attr.flags |= text_is(term->value, "0") ? 0 : ATTR_AUX_OUTPUT;
        return STATUS_OK;
    }
    if (term->name[0] == '@' && event_aux_pmu(spec) == AUX_PMU_CORESIGHT)
        return set_sink(spec, term->name + 1, parser->error);
    enum status status = set_field(spec, term, parser->error);
    if (status == STATUS_NOT_FOUND && !term->has_value)
        status = select_event(parser, spec, term->name, typed);
    return status == STATUS_NOT_FOUND ? refuse_term(spec, term->name, parser->error) : status;
}

enum status apply_terms(struct event_parser *parser, struct event_spec *spec, struct bytes terms)
{
    struct term term;
    for (struct cursor cursor = cursor_over(terms); next_term(&cursor, &term);)
        TRY(apply_term(parser, spec, &term, terms));
    return STATUS_OK;
}

/* "arm_spe" stands for arm_spe_0, "imc" for each uncore_imc_N, and "cpu" for each cluster. */
static bool pmu_matches(const struct pmu *pmu, const char *pattern)
{
    if (fnmatch(pattern, pmu->name, 0) == 0 || (pmu->kind == PMU_CORE && strcmp(pattern, "cpu") == 0))
        return true;
    const char *name = pmu->name;
    if (text_starts_with(name, "uncore_") && !text_starts_with(pattern, "uncore_"))
        name += strlen("uncore_");
    if (!text_starts_with(name, pattern))
        return false;
    const char *rest = name + strlen(pattern);
    return !*rest || (rest[0] == '_' && !rest[1 + strspn(rest + 1, "0123456789abcdef")]);
}

enum status add_pmu_events(struct event_parser *parser, const char *pattern, struct bytes terms)
{
    const struct pmu *exact = pmu_find(&parser->list->pmus, pattern);
    enum status status = STATUS_NOT_FOUND;
    VEC_EACH (pmu, &parser->list->pmus.all) {
        if (exact ? pmu != exact : !pmu_matches(pmu, pattern))
            continue;
        struct event_spec *spec;
        TRY(parser_add(parser, pmu, pmu->type, 0, &spec));
        TRY(parser_keep(parser, terms, &spec->terms));
        TRY(apply_terms(parser, spec, terms));
        status = STATUS_OK;
    }
    return status;
}

static enum status add_aliases(struct event_parser *parser, const char *name, bool is_core)
{
    enum status status = STATUS_NOT_FOUND;
    VEC_EACH (pmu, &parser->list->pmus.all) {
        struct alias alias;
        struct event_spec *spec;
        if ((pmu->kind == PMU_CORE) != is_core || !find_alias(pmu->name, name, &alias))
            continue;
        TRY(parser_add(parser, pmu, pmu->type, 0, &spec));
        TRY(apply_alias(parser, spec, &alias, (struct bytes){0}));
        status = STATUS_OK;
    }
    return status;
}

/* `generic` is NULL for a raw or Arm event. */
static enum status add_on_cluster(struct event_parser *parser, const struct pmu *pmu, const char *name,
                                  const struct event_name *generic)
{
    struct event_spec *spec;
    TRY(parser_add(parser, pmu, pmu ? pmu->type : PERF_TYPE_RAW, 0, &spec));
    if (!generic)
        return select_event(parser, spec, name, (struct bytes){0});
    set_generic(&parser->list->pmus, spec, generic);
    return STATUS_OK;
}

static enum status add_on_clusters(struct event_parser *parser, const char *name,
                                   const struct event_name *generic)
{
    if (parser->list->pmus.core_count == 0)
        return add_on_cluster(parser, NULL, name, generic);
    VEC_EACH (pmu, &parser->list->pmus.all)
        if (pmu->kind == PMU_CORE)
            TRY(add_on_cluster(parser, pmu, name, generic));
    return STATUS_OK;
}

enum status add_named_event(struct event_parser *parser, const char *name)
{
    struct event_name generic;
    struct event_spec *spec;
    uint64_t number;
    if (generic_event_find(name, &generic))
        return generic.kind == NAME_SOFTWARE ? parser_add(parser, NULL, generic.type, generic.config, &spec)
                                             : add_on_clusters(parser, name, &generic);
    /* simpleperf writes Arm's l1d_cache as raw-l1d-cache. */
    char plain[64];
    if (text_starts_with(name, "raw-")) {
        snprintf(plain, sizeof plain, "%s", name + strlen("raw-"));
        for (char *dash; (dash = strchr(plain, '-'));)
            *dash = '_';
        name = plain;
    }
    if (parse_raw(name, &number) || raw_event_find(name, &number))
        return add_on_clusters(parser, name, NULL);
    const enum status status = add_aliases(parser, name, true);
    return status == STATUS_NOT_FOUND ? add_aliases(parser, name, false) : status;
}

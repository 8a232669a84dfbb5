/* The grammar of -e:
 *
 *     list  = item {"," item}
 *     item  = event | "{" event {"," event} "}" [":" modifiers]
 *     event = (NAME | PMU | SYSTEM ":" TRACEPOINT | breakpoint | probe) ["/" terms "/"] [[":"] modifiers] */
#include "base/parse.h"
#include "record/events/names.h"
#include "record/events/parser.h"
#include "record/events/permissions.h"

#include <ctype.h>

#define MODIFIERS "ukhpPSDeIGH"
#define PRIVILEGE_FILTERS (ATTR_EXCLUDE_USER | ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV)

enum status parser_keep(struct event_parser *parser, struct bytes text, const char **copy)
{
    *copy = arena_copy(&parser->list->memory, text);
    return *copy ? STATUS_OK : FAIL_NO_MEMORY(parser->error);
}

struct bytes parser_until(struct event_parser *parser, const char *stops)
{
    struct cursor end = parser->text;
    while (cursor_left(&end) && !strchr(stops, cursor_peek(&end)))
        cursor_skip(&end, 1);
    return text_trim(cursor_bytes(&parser->text, end.at - parser->text.at));
}

bool parser_accept(struct event_parser *parser, char character)
{
    while (isspace(cursor_peek(&parser->text)))
        cursor_skip(&parser->text, 1);
    const bool is_next = cursor_peek(&parser->text) == (uint8_t)character;
    cursor_skip(&parser->text, is_next);
    return is_next;
}

static enum status push_spec(struct event_parser *parser, struct event_spec spec)
{
    if (parser->list->specs.count >= MAX_EVENT_SPECS)
        return FAIL(parser->error, STATUS_USAGE, "that is more than %d events; choose fewer",
                    MAX_EVENT_SPECS);
    return VEC_PUSH(&parser->list->specs, spec) ? STATUS_OK : FAIL_NO_MEMORY(parser->error);
}

enum status parser_add(struct event_parser *parser, const struct pmu *pmu, uint32_t type, uint64_t config,
                       struct event_spec **spec)
{
    struct event_list *list = parser->list;
    const bool is_generic = type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW;
    TRY(push_spec(parser, (struct event_spec){
                              .pmu = pmu ? pmu->name : "",
                              .attr = {.type = type, .size = sizeof(struct perf_attr), .config = config},
                              .cpus = pmu ? pmu->cpus : list->pmus.possible_cpus,
                              .leader = list->specs.count,
                              .format = "",
                              .is_cpu_wide = pmu && pmu->kind == PMU_UNCORE,
                              .is_core = pmu ? pmu->kind == PMU_CORE : is_generic,
                          }));
    *spec = &list->specs.items[list->specs.count - 1];
    return STATUS_OK;
}

/* The first of a family of modifiers excludes the whole family, and each takes its own member back. */
static void include_only(struct perf_attr *attr, uint64_t family, uint64_t member, bool is_first)
{
    attr->flags = (attr->flags | (is_first ? family : 0)) & ~member;
}

static void apply_modifier(struct event_spec *spec, char letter, bool leads)
{
    struct perf_attr *attr = &spec->attr;
    const uint64_t machines = ATTR_EXCLUDE_HOST | ATTR_EXCLUDE_GUEST;
    if (strchr("ukh", letter)) {
        const uint64_t level = letter == 'k' ? ATTR_EXCLUDE_KERNEL : ATTR_EXCLUDE_HV;
        include_only(attr, PRIVILEGE_FILTERS, letter == 'u' ? ATTR_EXCLUDE_USER : level,
                     !spec->names_privilege);
        spec->names_privilege = true;
    }
    if (letter == 'G' || letter == 'H')
        include_only(attr, machines, letter == 'G' ? ATTR_EXCLUDE_GUEST : ATTR_EXCLUDE_HOST,
                     !(attr->flags & machines));
    if (letter == 'p' && (attr->flags & ATTR_PRECISE_MASK) != ATTR_PRECISE_MASK)
        attr->flags += BIT(ATTR_PRECISE_SHIFT);
    if (leads && (letter == 'D' || letter == 'e'))
        attr->flags |= letter == 'D' ? ATTR_PINNED : ATTR_EXCLUSIVE;
    attr->flags |= letter == 'I' ? ATTR_EXCLUDE_IDLE : 0;
    spec->wants_max_precise |= letter == 'P';
    spec->reads_group |= letter == 'S';
}

/* A group's privilege modifiers become part of each member's name, which tells it from a plain namesake. */
static enum status name_privilege(struct event_parser *parser, struct event_spec *spec, const char *letters)
{
    if (spec->names_privilege || !strpbrk(letters, "ukh"))
        return STATUS_OK;
    struct buffer name = {0};
    buffer_printf(&name, "%s:", spec->name);
    for (const char *letter = letters; (letter = strpbrk(letter, "ukh")); letter++)
        buffer_u8(&name, *letter);
    const enum status status = parser_keep(parser, buffer_bytes(&name), &spec->name);
    buffer_free(&name);
    return status;
}

/* Applies them to the specs from `first` on. */
static enum status parse_modifiers(struct event_parser *parser, size_t first, bool of_group)
{
    const char *letters;
    parser_accept(parser, ':');
    TRY(parser_keep(parser, parser_until(parser, ",{}/"), &letters));
    if (letters[strspn(letters, MODIFIERS)] || strstr(letters, "pppp"))
        return FAIL(parser->error, STATUS_USAGE,
                    "'%s' are not an event's modifiers; choose among u k h p pp ppp P S D e I G H", letters);
    for (size_t i = first; i < parser->list->specs.count; i++) {
        struct event_spec *spec = &parser->list->specs.items[i];
        if (of_group)
            TRY(name_privilege(parser, spec, letters));
        for (const char *letter = letters; *letter; letter++)
            apply_modifier(spec, *letter, spec->leader == i);
    }
    return STATUS_OK;
}

static enum status read_terms(struct event_parser *parser, struct bytes *terms)
{
    *terms = parser_until(parser, "/");
    if (!parser_accept(parser, '/'))
        return FAIL(parser->error, STATUS_USAGE,
                    "the terms '%.*s' lack their closing slash: write NAME/TERMS/", (int)terms->size,
                    terms->size ? (const char *)terms->data : "");
    return STATUS_OK;
}

static enum status refuse_name(struct event_parser *parser, const char *name, bool may_be_pmu)
{
    const struct pmu_list *pmus = &parser->list->pmus;
    struct suggestion suggestion = {.typed = name};
    if (may_be_pmu && pmus->all.count == 0)
        return FAIL(parser->error, STATUS_USAGE,
                    "cannot find the PMU '%s', since %s, or give the event as rNNN", name,
                    permissions_explain_hidden_pmus());
    if (may_be_pmu && pmu_aux_kind(name) != AUX_PMU_NONE)
        return FAIL(parser->error, STATUS_USAGE, "this device has no %s PMU; %s", name,
                    pmu_aux_advice(pmu_aux_kind(name)));
    VEC_EACH (pmu, &pmus->all)
        if (may_be_pmu)
            suggestion_offer(&suggestion, pmu->name);
    suggestion_offer_events(&suggestion, pmus, NAME_HARDWARE, NAME_TRACEPOINT);
    return FAIL(parser->error, STATUS_USAGE, "there is no %s '%s'; %s`eprof list` shows this device's",
                may_be_pmu ? "PMU or event" : "event", name, suggestion.text);
}

static bool modifiers_follow(const struct event_parser *parser)
{
    struct event_parser ahead = *parser;
    const struct bytes word = parser_until(&ahead, ":,{}/");
    for (size_t i = 0; i < word.size; i++)
        if (!strchr(MODIFIERS, word.data[i]))
            return false;
    return true;
}

/* After `name` and a colon. */
static enum status add_qualified(struct event_parser *parser, const char *name)
{
    if (strcmp(name, "mem") == 0)
        return add_breakpoint(parser);
    if (strcmp(name, "kprobe") == 0 || strcmp(name, "kretprobe") == 0)
        return add_kprobe(parser, name[1] == 'r');
    if (strcmp(name, "uprobe") == 0 || strcmp(name, "uretprobe") == 0)
        return add_uprobe(parser, name[1] == 'r');
    const bool has_modifiers = modifiers_follow(parser);
    struct event_name generic;
    /* Systems such as "l2" or "node" may share a name with an event. */
    if (has_modifiers || (generic_event_find(name, &generic) && generic.kind != NAME_CACHE))
        return add_named_event(parser, name);
    return add_tracepoints(parser, name);
}

/* Everything before the modifiers. */
static enum status add_event(struct event_parser *parser)
{
    const size_t first = parser->list->specs.count;
    const char *name;
    TRY(parser_keep(parser, parser_until(parser, "/:,{}"), &name));
    if (!*name)
        return FAIL(parser->error, STATUS_USAGE,
                    "an event's name is missing at character %zu; write for example cycles,instructions",
                    parser->text.at + 1);
    struct bytes terms = {0};
    const bool has_terms = parser_accept(parser, '/');
    enum status status = STATUS_NOT_FOUND;
    if (has_terms) {
        TRY(read_terms(parser, &terms));
        status = add_pmu_events(parser, name, terms);
        if (status != STATUS_NOT_FOUND)
            return status;
    }
    const bool is_qualified = !has_terms && parser_accept(parser, ':');
    status = is_qualified ? add_qualified(parser, name) : add_named_event(parser, name);
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? refuse_name(parser, name, has_terms) : status;
    if (is_qualified && parser_accept(parser, '/'))
        TRY(read_terms(parser, &terms));
    for (size_t i = first; i < parser->list->specs.count; i++)
        TRY(apply_terms(parser, &parser->list->specs.items[i], terms));
    return STATUS_OK;
}

static enum status parse_event(struct event_parser *parser)
{
    const size_t first = parser->list->specs.count;
    struct cursor start = parser->text;
    const char *typed;
    TRY(add_event(parser));
    TRY(parse_modifiers(parser, first, false));
    TRY(parser_keep(parser, text_trim(cursor_bytes(&start, parser->text.at - start.at)), &typed));
    for (size_t i = first; i < parser->list->specs.count; i++)
        if (!parser->list->specs.items[i].name)
            parser->list->specs.items[i].name = typed;
    return STATUS_OK;
}

/* A group holds the counters of one PMU at most. */
static bool binds_group(const struct event_spec *spec)
{
    return *spec->pmu && (spec->is_core || spec->is_cpu_wide);
}

/* Appends, as one group, those of the specs from `first` to `end` that can go with `pmu`. */
static enum status copy_group(struct event_parser *parser, size_t first, size_t end, const char *pmu)
{
    struct event_list *list = parser->list;
    const size_t leader = list->specs.count;
    cpu_set_t cpus = list->pmus.possible_cpus;
    bool is_cpu_wide = false;
    bool reads_group = false;
    for (size_t i = first; i < end; i++) {
        const struct event_spec member = list->specs.items[i];
        if (binds_group(&member) && strcmp(member.pmu, pmu) != 0)
            continue;
        CPU_AND(&cpus, &cpus, &member.cpus);
        is_cpu_wide |= member.is_cpu_wide;
        reads_group |= member.reads_group;
        TRY(push_spec(parser, member));
    }
    for (size_t i = leader; i < list->specs.count; i++) {
        struct event_spec *member = &list->specs.items[i];
        member->leader = first + leader - end;
        member->cpus = cpus;
        member->is_cpu_wide = is_cpu_wide;
        member->reads_group = reads_group;
    }
    return STATUS_OK;
}

/* Replaces the specs from `first` on by one group for each cluster or uncore PMU among them. */
static enum status form_groups(struct event_parser *parser, size_t first)
{
    struct event_list *list = parser->list;
    const size_t end = list->specs.count;
    VEC_EACH (pmu, &list->pmus.all)
        for (size_t i = first; i < end; i++)
            if (binds_group(&list->specs.items[i]) && strcmp(list->specs.items[i].pmu, pmu->name) == 0) {
                TRY(copy_group(parser, first, end, pmu->name));
                break;
            }
    if (list->specs.count == end)
        TRY(copy_group(parser, first, end, ""));
    memmove(list->specs.items + first, list->specs.items + end,
            (list->specs.count - end) * sizeof *list->specs.items);
    list->specs.count -= end - first;
    for (size_t i = first; i < list->specs.count; i++)
        if (!CPU_COUNT(&list->specs.items[i].cpus))
            return FAIL(parser->error, STATUS_USAGE, "the events of %s's group share no CPU; split the group",
                        list->specs.items[i].name);
    return STATUS_OK;
}

enum status event_list_group_all(struct event_list *list, struct error *error)
{
    return form_groups(&(struct event_parser){.list = list, .error = error}, 0);
}

static enum status parse_item(struct event_parser *parser)
{
    const size_t first = parser->list->specs.count;
    if (!parser_accept(parser, '{'))
        return parse_event(parser);
    do
        TRY(parse_event(parser));
    while (parser_accept(parser, ','));
    if (!parser_accept(parser, '}'))
        return FAIL(
            parser->error, STATUS_USAGE,
            "a group lacks its closing brace; write '{cycles,instructions}', in quotes for the shell");
    TRY(form_groups(parser, first));
    return parse_modifiers(parser, first, true);
}

static enum status parse_items(struct event_parser *parser)
{
    TRY(pmu_list_read(&parser->list->pmus, parser->error));
    do
        TRY(parse_item(parser));
    while (parser_accept(parser, ','));
    if (cursor_left(&parser->text))
        return FAIL(parser->error, STATUS_USAGE,
                    "cannot read the events from '%s' on; separate them by commas",
                    (const char *)cursor_bytes(&parser->text, 1).data);
    return STATUS_OK;
}

enum status event_list_parse(struct event_list *list, const char *text, struct error *error)
{
    struct event_parser parser = {list, cursor_over(bytes_of_string(text)), error};
    const size_t count = list->specs.count;
    const enum status status = parse_items(&parser);
    if (status != STATUS_OK)
        list->specs.count = count;
    return status;
}

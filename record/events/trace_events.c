/* Events that fire at a place: tracepoints, breakpoints, kprobes and uprobes. Each samples every hit. */
#include "base/parse.h"
#include "record/events/names.h"
#include "record/events/parser.h"
#include "record/events/permissions.h"
#include "record/events/tracefs.h"
#include "record/program.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

static enum status add_every_hit(struct event_parser *parser, const struct pmu *pmu, uint32_t type,
                                 uint64_t config, struct event_spec **spec)
{
    TRY(parser_add(parser, pmu, type, config, spec));
    (*spec)->attr.sample_period = 1;
    (*spec)->has_period = true;
    (*spec)->counts_hits = true;
    return STATUS_OK;
}

struct tracepoint_search {
    struct event_parser *parser;
    const char *folder;
    const char *pattern;
    bool has_wildcard;
};

static enum status keep_format(const struct tracepoint_search *search, const char *path,
                               struct event_spec *spec)
{
    struct buffer format = {0};
    enum status status = sysfs_read(&format, "%s/%s/format", search->folder, path);
    if (status == STATUS_OK)
        status = parser_keep(search->parser, buffer_bytes(&format), &spec->format);
    buffer_free(&format);
    /* Without its format, a tracepoint still counts and gives stacks. */
    return status == STATUS_NO_MEMORY ? FAIL_NO_MEMORY(search->parser->error) : STATUS_OK;
}

static enum status add_if_matching(void *context, const struct event_name *entry)
{
    const struct tracepoint_search *search = context;
    if (fnmatch(search->pattern, entry->name, 0) != 0)
        return STATUS_OK;
    const int system_length = (int)strcspn(entry->name, ":");
    char path[520];
    snprintf(path, sizeof path, "%.*s/%s", system_length, entry->name, entry->name + system_length + 1);
    const int64_t id = sysfs_number(-1, "%s/%s/id", search->folder, path);
    if (id < 0 && !search->has_wildcard && sysfs_exists("%s/%s/id", search->folder, path))
        return tracefs_refuse(search->parser->error);
    if (id < 0)
        return STATUS_OK;
    struct event_spec *spec;
    TRY(add_every_hit(search->parser, NULL, PERF_TYPE_TRACEPOINT, id, &spec));
    spec->attr.sample_type = SAMPLE_RAW;
    TRY(parser_keep(search->parser, bytes_of_string(entry->name), &spec->name));
    return keep_format(search, path, spec);
}

enum status add_tracepoints(struct event_parser *parser, const char *system)
{
    const size_t first = parser->list->specs.count;
    const char *name;
    TRY(parser_keep(parser, parser_until(parser, "/:,{}"), &name));
    char pattern[512];
    snprintf(pattern, sizeof pattern, "%.250s:%.250s", system, name);
    struct tracepoint_search search = {parser, NULL, pattern, strpbrk(pattern, "*?[") != NULL};
    TRY(tracefs_find(&search.folder, parser->error));
    if (search.has_wildcard)
        TRY(event_names_walk(NAME_TRACEPOINT, NULL, &(struct name_visitor){add_if_matching, &search}));
    else
        TRY(add_if_matching(&search, &(struct event_name){.name = pattern}));
    if (parser->list->specs.count > first)
        return STATUS_OK;
    /* A mount with mode=755 shows the folder, but lets no file in it be read. */
    struct buffer header = {0};
    const bool is_forbidden = sysfs_read(&header, "%s/header_page", search.folder) == STATUS_DENIED;
    buffer_free(&header);
    if (is_forbidden)
        return tracefs_refuse(parser->error);
    struct suggestion suggestion = {.typed = pattern};
    suggestion_offer_events(&suggestion, NULL, NAME_TRACEPOINT, NAME_TRACEPOINT);
    return FAIL(parser->error, STATUS_USAGE,
                "there is no tracepoint '%s'; %s`eprof list tracepoint` shows this kernel's", pattern,
                suggestion.text);
}

/* 0, with nothing read, unless ":" and some of r, w and x come next. */
static uint32_t read_access(struct event_parser *parser)
{
    static const char letters[] = "rwx";
    struct event_parser ahead = *parser;
    const struct bytes word = parser_accept(&ahead, ':') ? parser_until(&ahead, "/:,{}") : (struct bytes){0};
    uint32_t access = 0;
    for (size_t i = 0; i < word.size; i++) {
        const char *letter = strchr(letters, word.data[i]);
        if (!letter)
            return 0;
        access |= BREAKPOINT_READ << (letter - letters);
    }
    if (access)
        *parser = ahead;
    return access;
}

enum status add_breakpoint(struct event_parser *parser)
{
    uint64_t address;
    uint64_t length = 0;
    bool is_valid = parse_number(parser_until(parser, "/:,{}"), &address);
    struct event_parser ahead = *parser;
    if (parser_accept(&ahead, '/') && isdigit(cursor_peek(&ahead.text))) {
        *parser = ahead;
        is_valid &= parse_number(parser_until(parser, "/:,{}"), &length) && length >= 1 && length <= 8;
    }
    const uint32_t access = read_access(parser);
    if (!is_valid || (access & BREAKPOINT_EXECUTE && access != BREAKPOINT_EXECUTE))
        return FAIL(parser->error, STATUS_USAGE,
                    "write a breakpoint as mem:ADDRESS[/LENGTH][:r|w|rw|x], as in mem:0x404028/8:w, with a "
                    "length from 1 to 8");
    struct event_spec *spec;
    TRY(add_every_hit(parser, NULL, PERF_TYPE_BREAKPOINT, 0, &spec));
    spec->attr.bp_type = access ? access : BREAKPOINT_READ | BREAKPOINT_WRITE;
    spec->attr.config1 = address;
    const unsigned usual_length = access == BREAKPOINT_EXECUTE ? kernel_arch()->code_breakpoint_length : 4;
    spec->attr.config2 = length ? length : usual_length;
    return STATUS_OK;
}

/* FUNCTION[+OFFSET], or a number alone, for which `function` is NULL. */
struct probe_place {
    const char *function;
    uint64_t offset;
};

static enum status read_place(struct event_parser *parser, struct probe_place *place)
{
    struct bytes text = text_name_until(&parser->text, "/,}");
    *place = (struct probe_place){0};
    if (text.size == 0)
        return FAIL(parser->error, STATUS_USAGE,
                    "write a probe as kprobe:FUNCTION[+OFFSET] or uprobe:FILE:FUNCTION[+OFFSET]");
    if (parse_number(text, &place->offset))
        return STATUS_OK;
    const uint8_t *plus = memrchr(text.data, '+', text.size);
    const size_t length = plus ? (size_t)(plus - text.data) : text.size;
    if (plus && parse_number((struct bytes){plus + 1, text.size - length - 1}, &place->offset))
        text.size = length;
    else
        place->offset = 0;
    return parser_keep(parser, text, &place->function);
}

/* `target`, a function or a path, lives as long as the list: the kernel reads it at each open. */
static enum status add_probe(struct event_parser *parser, const char *kind, bool at_return,
                             const char *target, uint64_t offset)
{
    const struct pmu *pmu = pmu_find(&parser->list->pmus, kind);
    if (!parser->list->pmus.all.count)
        return FAIL(parser->error, STATUS_SYSTEM, "cannot set a %s, since %s", kind,
                    permissions_explain_hidden_pmus());
    if (!pmu)
        return FAIL(parser->error, STATUS_SYSTEM,
                    "there is no %s in " PMU_FOLDER "; it takes root, Linux 4.17 and CONFIG_%cPROBE_EVENTS=y",
                    kind, toupper(kind[0]));
    struct event_spec *spec;
    TRY(add_every_hit(parser, pmu, pmu->type, 0, &spec));
    spec->is_probe = true;
    spec->attr.config1 = (uintptr_t)target;
    spec->attr.config2 = offset;
    if (at_return && pmu_set_term(kind, "retprobe", 1, &spec->attr, parser->error) != STATUS_OK)
        return STATUS_SYSTEM;
    return STATUS_OK;
}

enum status add_kprobe(struct event_parser *parser, bool at_return)
{
    struct probe_place place;
    TRY(read_place(parser, &place));
    return add_probe(parser, "kprobe", at_return, place.function, place.offset);
}

static enum status add_in_file(struct event_parser *parser, const char *name, struct probe_place place,
                               bool at_return)
{
    const char *path;
    char *found = program_find(name);
    if (!found)
        return FAIL(parser->error, STATUS_USAGE,
                    "cannot probe '%s': %s; name the file that holds the function", name, strerror(errno));
    const enum status status = parser_keep(parser, bytes_of_string(found), &path);
    free(found);
    TRY(status);
    struct program_range function = {0};
    if (place.function)
        TRY(program_function(path, place.function, &function, parser->error));
    if (place.function && place.offset && place.offset >= function.size)
        return FAIL(parser->error, STATUS_USAGE, "%s is only %llu bytes long; give a smaller offset",
                    place.function, (unsigned long long)function.size);
    return add_probe(parser, "uprobe", at_return, path, function.offset + place.offset);
}

enum status add_uprobe(struct event_parser *parser, bool at_return)
{
    const char *name;
    struct probe_place place;
    TRY(parser_keep(parser, parser_until(parser, ":,}"), &name));
    parser_accept(parser, ':');
    TRY(read_place(parser, &place));
    return add_in_file(parser, name, place, at_return);
}

enum status event_list_add_uprobe(struct event_list *list, const char *file, const char *function,
                                  struct error *error)
{
    struct event_parser parser = {.list = list, .error = error};
    TRY(pmu_list_read(&list->pmus, error));
    TRY(add_in_file(&parser, file, (struct probe_place){.function = function}, false));
    return parser_keep(&parser, bytes_of_string(function), &list->specs.items[list->specs.count - 1].name);
}

/* From the names that the user gave to the first instructions of functions, and to USDT probes. */
#include "record/spans/probe_plan.h"

#include "arch/frames.h"
#include "base/file.h"
#include "base/parse.h"
#include "decode/elf/lines.h"
#include "decode/elf/symbol_table.h"
#include "decode/elf/symbols.h"
#include "record/events/sysfs.h"

enum {
    MAX_COPIES = 16,
    MAX_CHECKED_LINES = 60000 /* a slow board reads about this many in a second */
};

bool probe_plan_add(struct probe_plan *probes, struct probe_place place, struct probe_site site)
{
    for (size_t i = 0; i < probes->sites.count; i++) {
        struct probe_site *known = &probes->sites.items[i];
        if (probes->places.items[i].image != place.image || probes->places.items[i].offset != place.offset ||
            (known->actions ^ site.actions) & PROBE_HAS_RETURNED)
            continue;
        known->actions |= site.actions;
        known->name = known->name ? known->name : site.name;
        return true;
    }
    return VEC_RESERVE(&probes->places, 1) && VEC_PUSH(&probes->sites, site) &&
           VEC_PUSH(&probes->places, place);
}

/* One --span or call:. */
struct request {
    struct probe_plan *probes;
    const struct notifier *notifier;
    const char *name;
    uint32_t action;
    struct probe_files files;
};

struct matches {
    uint64_t starts[MAX_COPIES];
    size_t count;
    struct string_table names; /* readable, and without what tells a compiler's copies apart */
    bool is_folded;
};

static void add_match(void *context, const struct symbol *symbol)
{
    struct matches *matches = context;
    if (matches->count == MAX_COPIES ||
        memmem(matches->starts, matches->count * sizeof symbol->start, &symbol->start, sizeof symbol->start))
        return;
    matches->starts[matches->count++] = symbol->start;
    struct buffer readable = {0};
    demangle_append(&readable, symbol->name);
    const char *name = buffer_string(&readable);
    const char *ends[] = {strstr(name, ALIAS_MARK), strstr(name, " [clone "), name + strcspn(name, ".[")};
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (ends[i] && *ends[i] != '[')
            length = MIN_OF(length, (size_t)(ends[i] - name));
    matches->is_folded |= ends[0] != NULL;
    string_table_add_bytes(&matches->names, (struct bytes){readable.data, length});
    buffer_free(&readable);
}

struct line_starts {
    VEC(uint64_t);
};

static bool add_line(void *context, const struct line_row *row)
{
    struct line_starts *starts = context;
    return VEC_PUSH(starts, row->offset) && starts->count < MAX_CHECKED_LINES;
}

/* Appends the name of a function that `name` was inlined into, if the debug information tells of one. */
static bool find_inlining(struct image *image, const char *name, struct buffer *caller)
{
    struct line_starts starts = {0};
    struct buffer scratch = {0};
    struct source_frame frames[MAX_INLINE_DEPTH];
    image_each_line(image, add_line, &starts);
    for (size_t i = 0; i < starts.count && !caller->size; i++) {
        const size_t depth = image_source_frames(image, starts.items[i], frames);
        for (size_t level = 0; level + 1 < depth && !caller->size; level++)
            if (frames[level].function && frames[depth - 1].function &&
                symbol_is_called(frames[level].function, name, &scratch))
                demangle_append(caller, frames[depth - 1].function);
    }
    VEC_FREE(&starts);
    buffer_free(&scratch);
    return caller->size != 0;
}

static bool is_resolver(struct image *image, uint64_t offset)
{
    const struct elf_file *file = image_find_file(image);
    uint64_t address = 0;
    image_address_of(image, offset, &address);
    struct cursor symbols = cursor_over(
        file->sections[file->sections[SECTION_SYMTAB].bytes.size ? SECTION_SYMTAB : SECTION_DYNSYM].bytes);
    for (struct elf_symbol symbol; elf_symbol_read(&symbols, file->is_64_bit, &symbol);)
        if (symbol.value == address && GELF_ST_TYPE(symbol.info) == STT_GNU_IFUNC)
            return true;
    return false;
}

static enum status check_program(const struct request *request, struct image *image, struct error *error)
{
    const struct elf_file *file = image_find_file(image);
    if (file->arch != kernel_arch() || !file->is_64_bit || !file->arch->frames->decode)
        return FAIL(
            error, STATUS_UNSUPPORTED,
            "cannot probe %s: only 64-bit programs for this CPU can be probed; use --marks, or --off-cpu and "
            "`eprof report --waits`",
            image->identity.path);
    if (request->action == PROBE_ENTERS && file->sections[SECTION_GO_BUILD_INFO].bytes.size)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "cannot time %s: Go moves its stacks, so a return probe would crash the program, and a "
                    "call may end in "
                    "another thread; use --syscalls, or --off-cpu and `eprof report --waits`",
                    request->name);
    return STATUS_OK;
}

static enum status add_entries(const struct request *request, struct image *image,
                               const struct matches *matches, struct error *error)
{
    const char *name = request->name;
    if (matches->names.count > 1)
        return FAIL(error, STATUS_USAGE,
                    "'%s' is ambiguous: %s has %zu functions of that name; give one in full, as '%s' or '%s'",
                    name, image->identity.path, matches->names.count, matches->names.items[0],
                    matches->names.items[1]);
    for (size_t i = 0; i < matches->count; i++) {
        const uint64_t start = matches->starts[i];
        if (is_resolver(image, start))
            return FAIL(error, STATUS_USAGE,
                        "'%s' only chooses among versions for different CPUs; give the name that `eprof "
                        "report` shows",
                        name);
        struct instruction first;
        image_find_file(image)->arch->frames->decode(&(struct code){image_code(image, start), start}, start,
                                                     &first);
        if (!probe_plan_add(request->probes, (struct probe_place){image, start, 0},
                            (struct probe_site){request->action, first.size, name}))
            return FAIL_NO_MEMORY(error);
    }
    struct buffer caller = {0};
    if (find_inlining(image, name, &caller))
        notify(request->notifier,
               "%s is inlined into %s, and such calls are not seen; mark it __attribute__((noinline)) to see "
               "them all",
               name, buffer_string(&caller));
    buffer_free(&caller);
    if (matches->is_folded)
        notify(request->notifier,
               "the linker has merged %s with identical functions, whose calls are counted too", name);
    return STATUS_OK;
}

static enum status refuse_unknown(const struct request *request, struct error *error)
{
    struct image *program = request->files.items[0];
    const char *name = request->name;
    struct buffer caller = {0};
    if (find_inlining(program, name, &caller))
        error_format(error,
                     "'%s' is inlined wherever it is called, as in %s; probe that function, or mark this one "
                     "__attribute__((noinline))",
                     name, buffer_string(&caller));
    else if (!image_files(program).has_symbols)
        error_format(error,
                     "%s has no function '%s' among its exported names, and is stripped of the rest; run an "
                     "unstripped "
                     "build, or name a library as in %s@FILE",
                     program->identity.path, name, name);
    else
        error_format(error,
                     "%s has no function '%s', so it is misspelt or was inlined; `nm -C` lists the "
                     "functions, and %s@FILE names "
                     "another file",
                     program->identity.path, name, name);
    buffer_free(&caller);
    return STATUS_USAGE;
}

/* The first file that has the function wins, as it does for the loader. */
static enum status add_function(const struct request *request, struct error *error)
{
    VEC_EACH (image, &request->files) {
        struct matches matches = {0};
        image_each_function_named(*image, request->name, add_match, &matches);
        /* A stripped Go program has its names in a table of its own. */
        const bool is_go = image_find_file(*image)->sections[SECTION_GO_BUILD_INFO].bytes.size;
        enum status status = matches.count || is_go ? check_program(request, *image, error) : STATUS_OK;
        if (status == STATUS_OK && matches.count)
            status =
                matches.names.failed ? FAIL_NO_MEMORY(error) : add_entries(request, *image, &matches, error);
        string_table_free(&matches.names);
        if (matches.count || status != STATUS_OK)
            return status;
    }
    return refuse_unknown(request, error);
}

/* Adds every copy of the probe, as inlining makes several. `known` gets the names of the others. */
static enum status add_usdt(const struct request *request, struct bytes provider, struct bytes name,
                            struct string_table *known, struct error *error)
{
    bool is_found = false;
    VEC_EACH (image, &request->files) {
        const struct elf_file *file = image_find_file(*image);
        struct cursor notes = cursor_over(file->sections[SECTION_USDT_NOTES].bytes);
        for (struct usdt_probe probe; elf_file_next_usdt(file, &notes, &probe);) {
            char full[128];
            snprintf(full, sizeof full, "%s:%s", probe.provider, probe.name);
            string_table_add(known, full);
            struct probe_place place = {.image = *image};
            if (!text_is(provider, probe.provider) || !text_is(name, probe.name) ||
                !image_offset_of(*image, probe.address, &place.offset))
                continue;
            TRY(check_program(request, *image, error));
            if (probe.semaphore)
                image_offset_of(*image, probe.semaphore, &place.semaphore);
            is_found = true;
            if (!probe_plan_add(request->probes, place,
                                (struct probe_site){request->action, 0, request->name}))
                return FAIL_NO_MEMORY(error);
        }
    }
    if (is_found)
        return STATUS_OK;
    error_format(error, "%s has no USDT probe %.*s:%.*s; %s", request->files.items[0]->identity.path,
                 (int)provider.size, provider.data, (int)name.size, name.data,
                 known->count ? "it has" : "add them with <sys/sdt.h>, or name another file after an @");
    for (size_t i = 0; i < MIN_OF(known->count, MAX_COPIES); i++)
        error_format(error, "%s %s", error->message, known->items[i]);
    return STATUS_USAGE;
}

static enum status add_usdt_pair(struct request *request, struct error *error)
{
    struct cursor text = cursor_at(bytes_of_string(request->name), strlen("usdt:"));
    const char *span_name = request->name + strlen("usdt:");
    const struct bytes provider = cursor_until(&text, ':');
    const struct bytes begin = cursor_until(&text, ',');
    const struct bytes end = cursor_until(&text, 0);
    if (!provider.size || !begin.size || !end.size || bytes_equal(begin, end))
        return FAIL(error, STATUS_USAGE,
                    "name two USDT probes, as in --span usdt:PROVIDER:BEGIN,END, not '%s'", request->name);
    request->name = arena_copy(&request->probes->memory,
                               (struct bytes){(const uint8_t *)span_name, provider.size + 1 + begin.size});
    if (!request->name)
        return FAIL_NO_MEMORY(error);
    struct string_table known = {0};
    request->action = PROBE_BEGINS;
    enum status status = add_usdt(request, provider, begin, &known, error);
    request->action = PROBE_ENDS;
    if (status == STATUS_OK)
        status = add_usdt(request, provider, end, &known, error);
    string_table_free(&known);
    return status;
}

static enum status add_request(struct request request, const struct record_plan *plan, const char *text,
                               struct error *error)
{
    const char *at = strchr(text, '@');
    request.name = arena_copy(&request.probes->memory,
                              text_trim((struct bytes){(const uint8_t *)text, strcspn(text, "@")}));
    if (!request.name)
        return FAIL_NO_MEMORY(error);
    if (!*request.name)
        return FAIL(error, STATUS_USAGE, "name a function, as in --span FUNCTION or --span FUNCTION@FILE");
    enum status status =
        probe_files_list(&request.files, request.probes->images, plan, at ? at + 1 : NULL, error);
    if (status == STATUS_OK)
        status = request.action == PROBE_ENTERS && text_starts_with(text, "usdt:")
                     ? add_usdt_pair(&request, error)
                     : add_function(&request, error);
    VEC_FREE(&request.files);
    return status;
}

enum status probe_plan_make(struct probe_plan *probes, const struct record_plan *plan,
                            const struct notifier *notifier, struct error *error)
{
    static const struct image_search search = {0};
    probes->images = image_set_create(&search);
    if (!probes->images)
        return FAIL_NO_MEMORY(error);
    VEC_EACH (text, &plan->settings->span.spans)
        TRY(add_request((struct request){probes, notifier, .action = PROBE_ENTERS}, plan, *text, error));
    VEC_EACH (text, &plan->flight.calls)
        TRY(add_request((struct request){probes, notifier, .action = PROBE_CALLS}, plan, *text, error));
    /* The exits come last, since they depend on which other functions are probed. */
    for (size_t i = 0, entries = probes->sites.count; i < entries; i++) {
        const struct probe_place place = probes->places.items[i];
        if (probes->sites.items[i].actions & PROBE_ENTERS)
            TRY(probe_plan_add_exits(probes, image_set_get(probes->images, place.image->id), place.offset,
                                     probes->sites.items[i].name, notifier, error));
    }
    return STATUS_OK;
}

void probe_plan_free(struct probe_plan *probes)
{
    VEC_FREE(&probes->sites);
    VEC_FREE(&probes->places);
    image_set_destroy(probes->images);
    arena_free(&probes->memory);
    probes->images = NULL;
}

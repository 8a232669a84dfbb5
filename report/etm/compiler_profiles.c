/* Range and branch counts for AutoFDO and BOLT, in simpleperf's text forms, and for llvm-profgen. */
#include "report/etm/etm.h"

#include "base/escape.h"
#include "report/export/export.h"

#include <inttypes.h>

enum {
    PADDED_BUILD_ID_DIGITS = 40
};

/* One binary's counts, sorted by kind. */
struct binary {
    struct image *image;
    const struct count *first;
    const struct count *end;
};

struct dialect {
    void (*write)(FILE *out, const struct binary *binary);
    const char *reader; /* for the comment that asks to split the file; NULL if there can be no comments */
};

/* Gives 0 for COUNT_ELSEWHERE, and the offset itself when the binary's file is not at hand. */
static uint64_t address_of(const struct binary *binary, uint64_t offset)
{
    uint64_t address;
    if (offset == COUNT_ELSEWHERE)
        return 0;
    return image_address_of(binary->image, offset, &address) ? address : offset;
}

/* The kernel's offsets are the addresses at which it ran, so it gets those of vmlinux instead. */
static uint64_t offset_of(const struct binary *binary, uint64_t offset)
{
    return offset == COUNT_ELSEWHERE || image_is_kernel_code(binary->image) ? address_of(binary, offset)
                                                                            : offset;
}

static void write_section(FILE *out, const struct binary *binary, enum count_kind kind,
                          uint64_t (*place)(const struct binary *, uint64_t))
{
    size_t lines = 0;
    for (const struct count *count = binary->first; count < binary->end; count++)
        lines += count->kind == kind;
    fprintf(out, "%zu\n", lines);
    for (const struct count *count = binary->first; count < binary->end; count++) {
        if (count->kind != kind)
            continue;
        fprintf(out, "%" PRIx64, place(binary, count->from));
        if (kind != COUNT_ADDRESS)
            fprintf(out, "%s%" PRIx64, kind == COUNT_RANGE ? "-" : "->", place(binary, count->to));
        fprintf(out, ":%" PRIu64 "\n", count->times);
    }
}

static void write_identity(FILE *out, const struct binary *binary)
{
    char id[BUILD_ID_TEXT_SIZE];
    build_id_format(&binary->image->identity.build_id, id);
    fputs("// build_id: 0x", out);
    for (size_t i = 0; i < PADDED_BUILD_ID_DIGITS; i++)
        fputc(i < strlen(id) ? id[i] : '0', out);
    fputs("\n// ", out);
    escape_print(out, binary->image->identity.path, ESCAPE_TERMINAL);
    fputc('\n', out);
}

static void write_autofdo(FILE *out, const struct binary *binary)
{
    for (enum count_kind kind = 0; kind < COUNT_KIND_COUNT; kind++)
        write_section(out, binary, kind, offset_of);
    write_identity(out, binary);
    fputc('\n', out);
}

static void write_bolt(FILE *out, const struct binary *binary)
{
    for (const struct count *count = binary->first; count < binary->end; count++)
        if (count->kind != COUNT_ADDRESS)
            fprintf(out, "%c %" PRIx64 " %" PRIx64 " %" PRIu64 "%s\n", count->kind == COUNT_RANGE ? 'F' : 'B',
                    address_of(binary, count->from), address_of(binary, count->to), count->times,
                    count->kind == COUNT_RANGE ? "" : " 0");
    write_identity(out, binary);
}

static void write_profgen(FILE *out, const struct binary *binary)
{
    write_section(out, binary, COUNT_RANGE, address_of);
    write_section(out, binary, COUNT_BRANCH, address_of);
}

static bool is_wanted(const struct text_list *patterns, const struct catalog *catalog,
                      const struct image *image)
{
    return !patterns->count || any_matches(patterns, text_matches, library_name(catalog, image->id)) ||
           any_matches(patterns, text_matches, image->identity.path);
}

static int compare_binaries(const void *first, const void *second)
{
    const struct binary *a = first, *b = second;
    return strcmp(a->image->identity.path, b->image->identity.path);
}

typedef VEC(struct binary) binary_list;

static enum status choose_binaries(binary_list *binaries, const struct counts *counts,
                                   const struct catalog *catalog, const struct text_list *patterns,
                                   struct error *error)
{
    const struct count *all = counts->all.items;
    for (size_t first = 0, end = 0; first < counts->all.count; first = end) {
        while (end < counts->all.count && all[end].image == all[first].image)
            end++;
        struct image *image = image_set_get(catalog->images, all[first].image);
        if (image && image->identity.kind != IMAGE_JIT && is_wanted(patterns, catalog, image) &&
            !VEC_PUSH(binaries, (struct binary){image, all + first, all + end}))
            return FAIL_NO_MEMORY(error);
    }
    VEC_SORT(binaries, compare_binaries);
    if (!binaries->count)
        return FAIL(error, STATUS_NOT_FOUND, "no code was counted in %s",
                    patterns->count ? "a binary that --dsos names; `eprof report --sort dso` lists them"
                                    : "any binary; supply the traced files with --symfs DIR");
    return STATUS_OK;
}

static enum status write_binaries(FILE *out, const binary_list *binaries, const struct dialect *dialect,
                                  struct error *error)
{
    if (binaries->count > 1 && !dialect->reader)
        return FAIL(error, STATUS_USAGE,
                    "this format holds one binary, and %zu were counted, such as %s; choose with --dsos",
                    binaries->count, binaries->items->image->identity.path);
    if (binaries->count > 1) {
        fprintf(out, "// Please split this file. %s only accepts profile for one binary.\n", dialect->reader);
        say("the profile covers %zu binaries, and %s takes one at a time; choose with --dsos",
            binaries->count, dialect->reader);
    }
    VEC_EACH (binary, binaries) {
        if (!image_find_file(binary->image) && dialect->write != write_autofdo)
            say("%s is not at hand, so its addresses are file offsets; supply it with --symfs DIR",
                binary->image->identity.path);
        dialect->write(out, binary);
    }
    return STATUS_OK;
}

static enum status check_filters(const struct filter_settings *filter, struct error *error)
{
    if (filter->events.count || filter->pids.count || filter->tids.count || filter->comms.count ||
        filter->cpus.count || filter->clusters.count || filter->symbols.count || filter->focus.count ||
        filter->ignore.count || filter->time || filter->spans.count || filter->descendants)
        return FAIL(error, STATUS_USAGE,
                    "a compiler's profile covers whole binaries; the only filter for it is --dsos");
    return STATUS_OK;
}

static enum status convert(const struct output *output, const struct export_settings *settings,
                           struct invocation *invocation, const struct dialect *dialect)
{
    struct error *error = &invocation->error;
    TRY(check_filters(&settings->profile.filter, error));
    struct inputs inputs;
    struct counts counts = {0};
    binary_list binaries = {0};
    struct etm_reading reading = {.inputs = &inputs,
                                  .observer = counts_observer(&counts),
                                  .counts = &counts,
                                  .takes_branch_stacks = true};
    enum status status = inputs_open(&inputs, &settings->profile.input, invocation);
    if (status == STATUS_OK)
        status = etm_read(&reading, error);
    counts_sort(&counts);
    if (status == STATUS_OK)
        status =
            choose_binaries(&binaries, &counts, &inputs.catalog, &settings->profile.filter.libraries, error);
    if (status == STATUS_OK)
        status = write_binaries(output->file, &binaries, dialect, error);
    VEC_FREE(&binaries);
    counts_free(&counts);
    inputs_close(&inputs);
    return status;
}

static enum status convert_to_autofdo(const struct output *output, const struct export_settings *settings,
                                      struct invocation *invocation)
{
    return convert(output, settings, invocation, &(struct dialect){write_autofdo, "AutoFDO"});
}

static enum status convert_to_bolt(const struct output *output, const struct export_settings *settings,
                                   struct invocation *invocation)
{
    return convert(output, settings, invocation, &(struct dialect){write_bolt, "BOLT"});
}

static enum status convert_to_profgen(const struct output *output, const struct export_settings *settings,
                                      struct invocation *invocation)
{
    return convert(output, settings, invocation, &(struct dialect){write_profgen, NULL});
}

const struct export_format autofdo_format = {.name = "autofdo", .convert = convert_to_autofdo};
const struct export_format bolt_format = {.name = "bolt", .convert = convert_to_bolt};
const struct export_format profgen_format = {.name = "profgen", .convert = convert_to_profgen};

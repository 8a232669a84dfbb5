/* `eprof etm coverage`: the functions and lines that ran, as a table or as an lcov tracefile. */
#include "report/etm/etm.h"

#include "base/escape.h"
#include "decode/elf/lines.h"
#include "decode/machine/naming.h"
#include "report/profile/labels.h"

#include <inttypes.h>

/* From `offset` up to the next level, each instruction ran `times`. */
struct level {
    uint64_t offset;
    uint64_t times;
};

struct covered_function {
    bool is_known;
    uint64_t entries; /* how often its first instruction ran */
    bool has_run;
    uint32_t lines;
    uint32_t lines_run;
    string_id file; /* of its first instruction; 0 without line tables */
    uint32_t line;
};

struct covered_line {
    string_id file;
    uint32_t line;
    function_id function;
    uint64_t times; /* of its most frequent instruction */
};

struct coverage {
    struct catalog *catalog;
    uint32_t image;
    VEC(struct level) levels;               /* of that image */
    VEC(struct covered_function) functions; /* by function_id */
    VEC(struct covered_line) lines;
    struct map line_index;
    struct buffer name;
    bool failed;
};

static int compare_levels(const void *first, const void *second)
{
    const struct level *a = first, *b = second;
    return COMPARE(a->offset, b->offset);
}

/* Ranges overlap where code is entered at several places. A range covers its last instruction's first byte.
 */
static void build_levels(struct coverage *coverage, const struct count *first, const struct count *end)
{
    coverage->levels.count = 0;
    for (const struct count *count = first; count < end; count++)
        if (count->kind == COUNT_RANGE && count->from <= count->to && count->to < UINT64_MAX)
            coverage->failed |= !VEC_PUSH(&coverage->levels, (struct level){count->from, count->times}) ||
                                !VEC_PUSH(&coverage->levels, (struct level){count->to + 1, -count->times});
    VEC_SORT(&coverage->levels, compare_levels);
    size_t kept = 0;
    uint64_t times = 0;
    VEC_EACH (change, &coverage->levels) {
        times += change->times;
        kept -= kept && coverage->levels.items[kept - 1].offset == change->offset;
        coverage->levels.items[kept++] = (struct level){change->offset, times};
    }
    coverage->levels.count = kept;
}

/* The most that any instruction between the two offsets ran. */
static uint64_t times_in(const struct coverage *coverage, uint64_t start, uint64_t end)
{
    const struct level *levels = coverage->levels.items;
    size_t low = UPPER_BOUND(i, coverage->levels.count, levels[i].offset > start);
    uint64_t most = low ? levels[low - 1].times : 0;
    for (; low < coverage->levels.count && levels[low].offset < end; low++)
        most = MAX_OF(most, levels[low].times);
    return most;
}

/* Gives 0 for code in no function. */
static function_id meet_function(struct coverage *coverage, uint64_t offset)
{
    struct catalog *catalog = coverage->catalog;
    const function_id id =
        catalog_function_at(catalog, &(struct frame){.image = coverage->image, .offset = offset});
    coverage->failed |= !VEC_EXTEND_TO(&coverage->functions, id + 1);
    if (!id || coverage->failed)
        return 0;
    struct covered_function *function = &coverage->functions.items[id];
    const uint64_t start = catalog->functions.items[id].start;
    if (!function->is_known)
        *function =
            (struct covered_function){.is_known = true, .entries = times_in(coverage, start, start + 1)};
    return id;
}

static void cover_functions(struct coverage *coverage)
{
    for (size_t i = 0; i + 1 < coverage->levels.count; i++) {
        const struct level *level = &coverage->levels.items[i];
        for (uint64_t at = level->offset; level->times && at < level[1].offset;) {
            const function_id id = meet_function(coverage, at);
            const struct function *function = &coverage->catalog->functions.items[id];
            if (!id || function->start + function->size <= at)
                break;
            coverage->functions.items[id].has_run = true;
            at = function->start + function->size;
        }
    }
}

static struct covered_line *line_of(struct coverage *coverage, const struct covered_line *wanted)
{
    const uint64_t key = hash_pair((uint64_t)wanted->file << 32 | wanted->line, wanted->function);
    struct map_probe probe = map_probe(&coverage->line_index, key);
    for (uint32_t id; (id = map_next(&coverage->line_index, &probe));) {
        struct covered_line *line = &coverage->lines.items[id - 1];
        if (line->file == wanted->file && line->line == wanted->line && line->function == wanted->function)
            return line;
    }
    if (!VEC_PUSH(&coverage->lines, *wanted) || !map_add(&coverage->line_index, key, coverage->lines.count))
        return NULL;
    return &coverage->lines.items[coverage->lines.count - 1];
}

static bool cover_row(void *context, const struct line_row *row)
{
    struct coverage *coverage = context;
    const function_id id = meet_function(coverage, row->offset);
    const string_id file = catalog_name(coverage->catalog, row->file);
    struct covered_line *line = line_of(coverage, &(struct covered_line){file, row->line, id, 0});
    coverage->failed |= !line;
    if (!line || coverage->failed)
        return false;
    image_check_source(image_set_get(coverage->catalog->images, coverage->image), row->file);
    const uint64_t times = times_in(coverage, row->offset, row->offset + row->size);
    line->times = MAX_OF(line->times, times);
    if (id && row->offset == coverage->catalog->functions.items[id].start) {
        coverage->functions.items[id].file = file;
        coverage->functions.items[id].line = row->line;
    }
    return true;
}

static void cover(struct coverage *coverage, const struct counts *counts)
{
    for (size_t first = 0, end = 0; first < counts->all.count; first = end) {
        coverage->image = counts->all.items[first].image;
        while (end < counts->all.count && counts->all.items[end].image == coverage->image)
            end++;
        struct image *image = image_set_get(coverage->catalog->images, coverage->image);
        if (!image)
            continue;
        build_levels(coverage, counts->all.items + first, counts->all.items + end);
        cover_functions(coverage);
        image_each_line(image, cover_row, coverage);
    }
    for (size_t i = 0; i < coverage->lines.count && !coverage->failed; i++) {
        const struct covered_line *line = &coverage->lines.items[i];
        coverage->functions.items[line->function].lines++;
        coverage->functions.items[line->function].lines_run += line->times > 0;
    }
}

static void print_function(FILE *out, struct coverage *coverage, function_id id)
{
    const struct covered_function *function = &coverage->functions.items[id];
    const uint32_t image = coverage->catalog->functions.items[id].image;
    char lines[32] = "-";
    if (function->lines)
        snprintf(lines, sizeof lines, "%" PRIu32 "/%" PRIu32, function->lines_run, function->lines);
    fprintf(out, "%10" PRIu64 " %11s  ", function->entries, lines);
    coverage->name.size = 0;
    etm_append_function(&coverage->name, coverage->catalog, image, id);
    buffer_printf(&coverage->name, "  %s", library_name(coverage->catalog, image));
    escape_print(out, buffer_string(&coverage->name), ESCAPE_TERMINAL);
    fputc('\n', out);
}

static void print_table(FILE *out, struct coverage *coverage)
{
    uint64_t functions = 0, functions_run = 0, lines = 0, lines_run = 0;
    fprintf(out, "%10s %11s  function\n", "entries", "lines");
    for (function_id id = 1; id < coverage->functions.count; id++) {
        const struct covered_function *function = &coverage->functions.items[id];
        if (function->has_run)
            print_function(out, coverage, id);
        functions += function->lines > 0;
        functions_run += function->lines && function->has_run;
        lines += function->lines;
        lines_run += function->lines_run;
    }
    if (lines)
        fprintf(out,
                "\nOf the code with line tables, %" PRIu64 " of %" PRIu64 " functions and %" PRIu64
                " of %" PRIu64 " lines ran.\n",
                functions_run, functions, lines_run, lines);
}

static int compare_lines(const void *first, const void *second)
{
    const struct covered_line *a = first, *b = second;
    if (a->file != b->file)
        return COMPARE(a->file, b->file);
    return a->line != b->line ? COMPARE(a->line, b->line) : COMPARE(a->function, b->function);
}

/* The function that starts at this line, if there is one and it has a name. */
static const struct covered_function *function_starting(const struct coverage *coverage,
                                                        const struct covered_line *line)
{
    const struct covered_function *function = &coverage->functions.items[line->function];
    const bool has_name = coverage->catalog->functions.items[line->function].name;
    return has_name && function->file == line->file && function->line == line->line ? function : NULL;
}

static void print_lcov_functions(FILE *out, const struct coverage *coverage, const struct covered_line *first,
                                 const struct covered_line *end)
{
    const struct catalog *catalog = coverage->catalog;
    size_t found = 0, hit = 0;
    for (unsigned pass = 0; pass < 2; pass++) {
        for (const struct covered_line *line = first; line < end; line++) {
            const struct covered_function *function = function_starting(coverage, line);
            if (!function)
                continue;
            fprintf(out, "%s:%" PRIu64 ",", pass ? "FNDA" : "FN", pass ? function->entries : line->line);
            escape_print(out, catalog_text(catalog, catalog->functions.items[line->function].name),
                         ESCAPE_TERMINAL);
            fputc('\n', out);
            found += pass;
            hit += pass && function->entries;
        }
    }
    fprintf(out, "FNF:%zu\nFNH:%zu\n", found, hit);
}

/* A line that was inlined into several functions ran as often as all its copies together. */
static void print_lcov_lines(FILE *out, const struct covered_line *line, const struct covered_line *end)
{
    size_t found = 0, hit = 0;
    for (uint64_t times = 0; line < end; line++) {
        times += line->times;
        if (line + 1 < end && line[1].line == line->line)
            continue;
        fprintf(out, "DA:%" PRIu32 ",%" PRIu64 "\n", line->line, times);
        found++;
        hit += times > 0;
        times = 0;
    }
    fprintf(out, "LF:%zu\nLH:%zu\nend_of_record\n", found, hit);
}

static void print_lcov(FILE *out, struct coverage *coverage)
{
    VEC_SORT(&coverage->lines, compare_lines);
    const struct covered_line *lines = coverage->lines.items;
    for (size_t first = 0, end = 0; first < coverage->lines.count; first = end) {
        while (end < coverage->lines.count && lines[end].file == lines[first].file)
            end++;
        fputs("TN:\nSF:", out);
        escape_print(out, catalog_text(coverage->catalog, lines[first].file), ESCAPE_TERMINAL);
        fputc('\n', out);
        print_lcov_functions(out, coverage, lines + first, lines + end);
        print_lcov_lines(out, lines + first, lines + end);
    }
}

static enum status show(FILE *out, struct coverage *coverage, struct counts *counts, bool as_lcov,
                        struct error *error)
{
    counts_sort(counts);
    cover(coverage, counts);
    if (coverage->failed || coverage->catalog->failed)
        return FAIL_NO_MEMORY(error);
    if (as_lcov && !coverage->lines.count)
        return FAIL(
            error, STATUS_NOT_FOUND,
            "no code that ran has line tables; build with -g, and name the files' folder with --debug-dir");
    (as_lcov ? print_lcov : print_table)(out, coverage);
    return STATUS_OK;
}

enum status etm_show_coverage(FILE *out, struct etm_reading *reading, const struct etm_settings *settings,
                              struct error *error)
{
    struct counts counts = {0};
    struct coverage coverage = {.catalog = &reading->inputs->catalog};
    reading->counts = &counts;
    reading->observer = counts_observer(&counts);
    enum status status = etm_read(reading, error);
    if (status == STATUS_OK)
        status = show(out, &coverage, &counts, settings->lcov, error);
    counts_free(&counts);
    VEC_FREE(&coverage.levels);
    VEC_FREE(&coverage.functions);
    VEC_FREE(&coverage.lines);
    map_free(&coverage.line_index);
    buffer_free(&coverage.name);
    return status;
}

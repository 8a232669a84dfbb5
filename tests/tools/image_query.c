/* Asks decode/elf about images, by commands on standard input, and answers each with one line.
 *
 * Usage: image_query [--live] [--symfs DIR] [--debug-dir DIR]...      Numbers are hexadecimal.
 *
 *   image KIND ARCH BUILD-ID|- LOAD-ADDRESS CODE-OFFSET PATH    chooses an image, as a trace would
 *   map PID START END OFFSET DEVICE INODE PATH                  chooses one as the kernel would: ID OFFSET
 * PATH kernel ADDRESS | inherit PID | choose ID                    choose one in other ways: ID OFFSET PATH
 *   name OFFSET | named NAME                                    START SIZE NAME, or ?
 *   offset ADDRESS                                              the offset of a virtual address, or ?
 *   lines OFFSET                                                FUNCTION@FILE:LINE:COLUMN, with tabs between
 *   rows                                                        OFFSET+SIZE@FILE:LINE, with tabs between
 *   files                                                       file, debug file, refused file, with tabs
 * between identity                                                    ARCH BUILD-ID CODE-OFFSET tables the
 * size of each unwind table loaded                                                      how many images have
 * read their symbols demangle NAME | kallsyms PATH | forget PID | expire | unload SECOND PID
 */
#include "arch/list.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/image_state.h"
#include "decode/elf/lines.h"
#include "decode/kernel/symbol_lookup.h"
#include "decode/runtime/runtimes.h"
#include "record/live_system.h"

#include <inttypes.h>
#include <stdio.h>

static struct image_set *set;
static struct image *image;

static uint64_t number(struct cursor *line)
{
    uint64_t value = 0;
    parse_hex(text_word(line), &value);
    return value;
}

static const char *rest(struct cursor *line)
{
    const char *text = (const char *)line->data + line->at;
    return text + (*text == ' ');
}

static const char *or_else(const char *text, const char *otherwise)
{
    return text ? text : otherwise;
}

static void choose(struct image *chosen, uint64_t offset)
{
    image = chosen;
    printf("%" PRIx32 " %" PRIx64 " %s", image->id, offset, image->identity.path);
}

static void run_image(struct cursor *line)
{
    struct image_identity identity = {.kind = number(line)};
    const struct bytes arch = text_word(line);
    for (unsigned id = 0; id < ARCH_COUNT; id++)
        if (text_is(arch, arch_by_id(id)->name))
            identity.arch = id;
    struct cursor digits = cursor_over(text_word(line));
    for (uint64_t byte; parse_hex(cursor_bytes(&digits, 2), &byte);)
        identity.build_id.bytes[identity.build_id.size++] = byte;
    identity.load_address = number(line);
    identity.code_offset = number(line);
    identity.path = rest(line);
    choose(image_set_intern(set, &identity), 0);
}

static void run_map(struct cursor *line)
{
    struct mapped_file mapped = {.pid = number(line), .arch = arch_host()->id};
    uint64_t *fields[] = {&mapped.start, &mapped.end, &mapped.offset, &mapped.device, &mapped.inode};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = number(line);
    mapped.path = rest(line);
    uint64_t offset;
    struct image *mapped_image = image_set_map(set, &mapped, &offset);
    choose(mapped_image, offset);
}

static void run_kernel(struct cursor *line)
{
    choose(image_set_kernel_image(set, number(line)), 0);
}

static void run_inherit(struct cursor *line)
{
    choose(image_set_inherit(set, image, number(line)), 0);
}

static void run_choose(struct cursor *line)
{
    choose(image_set_get(set, number(line)), 0);
}

static void print_symbol(bool is_found, const struct symbol *symbol)
{
    if (is_found)
        printf("%" PRIx64 " %" PRIx64 " %s", symbol->start, symbol->size, symbol->name);
    else
        printf("?");
}

static void run_name(struct cursor *line)
{
    struct symbol symbol;
    print_symbol(image_find_symbol(image, number(line), &symbol), &symbol);
}

static void run_named(struct cursor *line)
{
    struct symbol symbol;
    print_symbol(image_find_symbol_named(image, rest(line), &symbol), &symbol);
}

static void run_offset(struct cursor *line)
{
    uint64_t offset;
    if (image_offset_of(image, number(line), &offset))
        printf("%" PRIx64, offset);
    else
        printf("?");
}

static void run_lines(struct cursor *line)
{
    struct source_frame frames[MAX_INLINE_DEPTH];
    const size_t count = image_source_frames(image, number(line), frames);
    for (size_t i = 0; i < count; i++)
        printf("%s%s@%s:%" PRIu32 ":%" PRIu32, i ? "\t" : "", or_else(frames[i].function, "??"),
               or_else(frames[i].file, "??"), frames[i].line, frames[i].column);
}

static bool print_row(void *context, const struct line_row *row)
{
    (void)context;
    printf("%" PRIx64 "+%" PRIx64 "@%s:%" PRIu32 "\t", row->offset, row->size, row->file, row->line);
    return true;
}

static void run_demangle(struct cursor *line)
{
    struct buffer name = {0};
    demangle_append(&name, rest(line));
    printf("%s", buffer_string(&name));
    buffer_free(&name);
}

static void run_kallsyms(struct cursor *line)
{
    struct bytes text = {0};
    file_map(rest(line), &text, NULL);
    image_set_add_kallsyms(set, text);
    file_unmap(text);
}

static void run_forget(struct cursor *line)
{
    image_set_forget_process(set, number(line));
}

/* A round of unloading at that second, in which only the process runs. */
static void run_unload(struct cursor *line)
{
    const uint64_t now = number(line) * NS_PER_SECOND;
    image_mark_used(image_set_find_jit(set, number(line)));
    image_set_unload_unused(set, now);
}

static void run_rows(void)
{
    image_each_line(image, print_row, NULL);
}

static void run_files(void)
{
    const struct image_files files = image_files(image);
    printf("%s\t%s\t%s", or_else(files.file, ""), or_else(files.debug_file, ""), or_else(files.refused, ""));
}

static void run_identity(void)
{
    char text[BUILD_ID_TEXT_SIZE];
    image_find_file(image);
    printf("%s %s %" PRIx64, arch_by_id(image->identity.arch)->name,
           build_id_format(&image->identity.build_id, text), image->identity.code_offset);
}

static void run_tables(void)
{
    for (enum image_table table = 0; table < TABLE_COUNT; table++)
        printf("%zx ", image_table(image, table).bytes.size);
}

static void run_loaded(void)
{
    size_t count = 0;
    VEC_EACH (each, &set->images)
        count += (*each)->state->symbols_loaded[SYMBOLS_OF_FUNCTIONS];
    printf("%zx", count);
}

static void run_expire(void)
{
    image_set_expire_jit_names(set);
}

static const struct {
    const char *name;
    void (*run)(struct cursor *line);
    void (*run_alone)(void);
} commands[] = {
    {"image", run_image, NULL},       {"map", run_map, NULL},           {"kernel", run_kernel, NULL},
    {"inherit", run_inherit, NULL},   {"choose", run_choose, NULL},     {"name", run_name, NULL},
    {"named", run_named, NULL},       {"offset", run_offset, NULL},     {"lines", run_lines, NULL},
    {"demangle", run_demangle, NULL}, {"kallsyms", run_kallsyms, NULL}, {"forget", run_forget, NULL},
    {"unload", run_unload, NULL},     {"rows", NULL, run_rows},         {"files", NULL, run_files},
    {"identity", NULL, run_identity}, {"tables", NULL, run_tables},     {"loaded", NULL, run_loaded},
    {"expire", NULL, run_expire},
};

static void run(struct cursor line)
{
    const struct bytes word = text_word(&line);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (!text_is(word, commands[i].name))
            continue;
        if (commands[i].run)
            commands[i].run(&line);
        else
            commands[i].run_alone();
        return;
    }
    abort();
}

static void print_note(void *context, const char *text)
{
    (void)context;
    fprintf(stderr, "%s\n", text);
}

int main(int argc, char **argv)
{
    const char *folders[8];
    const struct notifier notifier = {.note = print_note};
    struct image_search search = {.debug_dirs = folders, .notifier = &notifier, .runtimes = all_runtimes};
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--live") == 0)
            search.live = &live_system_proc;
        else if (strcmp(argv[i], "--symfs") == 0)
            search.symfs = argv[++i];
        else if (search.debug_dir_count < COUNT_OF(folders))
            folders[search.debug_dir_count++] = argv[++i];
    }
    search.describe_kernel = search.live ? kernel_lookup : NULL;
    set = image_set_create(&search);
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        line[--length] = '\0';
        run(cursor_over((struct bytes){(const uint8_t *)line, length}));
        puts("");
        fflush(stdout);
    }
    free(line);
    image_set_destroy(set);
    return 0;
}

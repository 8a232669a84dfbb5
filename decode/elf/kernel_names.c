#include "decode/elf/kernel_names.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/image_state.h"
#include "decode/elf/symbol_table.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    READ_SIZE = 16 * 1024,
    MAX_KALLSYMS_NAMES = 256 << 20,
    /* kallsyms has no sizes. A longer gap to the next symbol is not all one function. */
    MAX_KERNEL_FUNCTION = 128 * 1024,
    LAST_FUNCTION_SIZE = 4096,
    NO_NAME = 0,
};

struct kernel_names {
    /* An entry without a name ends the function before it. Only addresses, names and ranks are used. */
    VEC(struct table_symbol) symbols;
    struct buffer text;
    size_t sorted_count; /* the core kernel's symbols come first, and in order */
    uint64_t text_address;
    uint64_t stext_address;
    bool follows_code;
    bool is_hidden;
    bool failed;
    bool was_opened;
    bool is_from_host; /* so it may be of another boot than the input */
    bool is_of_running_host;
    int fd; /* of the live file while more is to come, or -1 */
    struct buffer pending;
    struct added_names described; /* what the kernel told us one by one */
};

struct kernel_names *kernel_names_create(void)
{
    struct kernel_names *names = calloc(1, sizeof *names);
    if (names) {
        names->fd = -1;
        buffer_u8(&names->text, '\0');
    }
    return names;
}

static void stop_reading(struct kernel_names *names)
{
    if (names->fd >= 0)
        close(names->fd);
    names->fd = -1;
    buffer_free(&names->pending);
}

void kernel_names_free(struct kernel_names *names)
{
    stop_reading(names);
    VEC_FREE(&names->symbols);
    buffer_free(&names->text);
    added_names_free(&names->described);
    free(names);
}

/* Mapping symbols, the assembler's labels, and the padding before each function. */
static bool is_noise(struct bytes name)
{
    return name.size == 0 || name.data[0] == '$' || text_has_prefix(name, ".L") ||
           text_has_prefix(name, "__pfx_") || text_has_prefix(name, "__cfi_");
}

/* The linker script's marks share an address with the first function of their section. */
static bool is_section_mark(const char *name)
{
    return text_ends_with(name, "_text_start") || text_ends_with(name, "_text_end") ||
           strcmp(name, "_text") == 0 || strcmp(name, "_stext") == 0 || strcmp(name, "_sinittext") == 0;
}

static void add_entry(struct kernel_names *names, const struct table_symbol *entry)
{
    const size_t count = names->symbols.count;
    if (!VEC_PUSH(&names->symbols, *entry) || names->text.failed || names->text.size > MAX_KALLSYMS_NAMES)
        names->failed = true;
    else if (names->sorted_count == count &&
             (!count || names->symbols.items[count - 1].address <= entry->address))
        names->sorted_count++;
}

/* "ADDRESS TYPE NAME [MODULE]" */
static void add_line(struct kernel_names *names, struct bytes line)
{
    struct cursor cursor = cursor_over(line);
    const struct bytes address_text = text_word(&cursor);
    const struct bytes type_text = text_word(&cursor);
    const struct bytes name = text_word(&cursor);
    struct table_symbol entry = {0};
    if (type_text.size != 1 || is_noise(name) || !parse_hex(address_text, &entry.address))
        return;
    const int type = tolower(type_text.data[0]);
    const bool is_in_module = text_word(&cursor).size != 0;
    const bool is_code =
        (type == 't' || type == 'w') && !text_is(name, "_etext") && !text_is(name, "_einittext");
    names->is_hidden |= is_code && !entry.address;
    if (text_is(name, "_text"))
        names->text_address = entry.address;
    else if (text_is(name, "_stext"))
        names->stext_address = entry.address;
    /* A module's symbols are in no order, so any of its data may be what ends a function. */
    if (entry.address && (is_code || names->follows_code || is_in_module)) {
        if (is_code) {
            entry.name = names->text.size;
            entry.rank = isupper(type_text.data[0]) ? RANK_GLOBAL : RANK_LOCAL;
            buffer_put(&names->text, name.data, name.size);
            buffer_u8(&names->text, '\0');
        }
        add_entry(names, &entry);
    }
    names->follows_code = is_code;
}

static void add_lines(struct kernel_names *names, struct bytes text)
{
    for (struct cursor cursor = cursor_over(text);
         cursor_left(&cursor) && !names->failed && !names->is_hidden;)
        add_line(names, cursor_until(&cursor, '\n'));
}

static void finish(struct image_set *set)
{
    struct kernel_names *names = set->kernel;
    stop_reading(names);
    if (names->is_hidden)
        notify(set->search.notifier,
               "kernel functions have no names, because kallsyms hides their addresses; "
               "record as root, with `sysctl kernel.kptr_restrict=1` or lower");
    if (names->sorted_count < names->symbols.count &&
        sort_symbols(names->symbols.items, names->symbols.count))
        names->sorted_count = names->symbols.count;
}

bool image_set_add_kallsyms(struct image_set *set, struct bytes text)
{
    struct kernel_names *names = set->kernel;
    names->was_opened = true;
    names->is_hidden = false;
    add_lines(names, text);
    finish(set);
    return !names->failed;
}

static void open_live_file(struct image_set *set)
{
    set->kernel->was_opened = true;
    set->kernel->fd = image_set_open(set, 0, "/proc/kallsyms");
    if (set->kernel->fd >= 0)
        return;
    const bool is_forbidden = access("/proc/kallsyms", R_OK) != 0 && errno != ENOENT;
    notify(set->search.notifier, "kernel functions have no names, because %s",
           is_forbidden
               ? "SELinux or the file's mode forbids /proc/kallsyms; record as root (`adb root` on Android)"
               : "/proc/kallsyms cannot be read; record as root, on a kernel with CONFIG_KALLSYMS");
}

/* Reads the next piece of the live file. False when there is no more. */
static bool read_more(struct image_set *set)
{
    struct kernel_names *names = set->kernel;
    struct buffer *pending = &names->pending;
    if (!names->was_opened && set->search.live)
        open_live_file(set);
    if (names->fd < 0)
        return false;
    const ssize_t count =
        buffer_reserve(pending, READ_SIZE) ? read(names->fd, pending->data + pending->size, READ_SIZE) : 0;
    if (count > 0) {
        pending->size += count;
        const uint8_t *newline = memrchr(pending->data, '\n', pending->size);
        const size_t whole = newline ? (size_t)(newline + 1 - pending->data) : 0;
        add_lines(names, (struct bytes){pending->data, whole});
        pending->size -= whole;
        memmove(pending->data, pending->data + whole, pending->size);
    }
    if (count == 0 || (count < 0 && errno != EINTR) || names->failed || names->is_hidden)
        finish(set);
    return true;
}

/* Modules may lie below the kernel or above it, and are listed after it. */
static bool has_read_around(const struct kernel_names *names, uint64_t address)
{
    return names->sorted_count && names->symbols.items[0].address <= address &&
           names->symbols.items[names->sorted_count - 1].address > address &&
           names->sorted_count == names->symbols.count;
}

static const char *name_of(const struct kernel_names *names, const struct table_symbol *entry)
{
    return (const char *)names->text.data + entry->name;
}

static bool is_better(const struct kernel_names *names, const struct table_symbol *a,
                      const struct table_symbol *b)
{
    const char *a_name = name_of(names, a);
    const char *b_name = name_of(names, b);
    return compare_aliases(a_name, is_section_mark(a_name) ? RANK_LABEL : a->rank, b_name,
                           is_section_mark(b_name) ? RANK_LABEL : b->rank) > 0;
}

static bool find_in_sorted(const struct kernel_names *names, uint64_t address, struct symbol *symbol)
{
    const struct table_symbol *entries = names->symbols.items;
    const size_t after = count_symbols_up_to(entries, names->sorted_count, address);
    const struct table_symbol *best = NULL;
    for (size_t i = after; i-- > 0 && entries[i].address == entries[after - 1].address;)
        if (entries[i].name != NO_NAME && (!best || is_better(names, &entries[i], best)))
            best = &entries[i];
    if (!best)
        return false;
    const uint64_t gap = after < names->sorted_count ? entries[after].address - best->address : UINT64_MAX;
    *symbol = (struct symbol){name_of(names, best), best->address,
                              gap > MAX_KERNEL_FUNCTION ? LAST_FUNCTION_SIZE : gap};
    return address - symbol->start < symbol->size;
}

/* A perf.data has no kernel names. The machine that recorded it has, live or in perf's cache. */
static void open_host_file(struct image_set *set, const struct image *kernel)
{
    char id[BUILD_ID_TEXT_SIZE];
    char path[PATH_MAX] = "/proc/kallsyms";
    const char *home = getenv("HOME");
    build_id_format(&kernel->identity.build_id, id);
    const struct build_id running = kernel_build_id(set, "/sys/kernel/notes");
    set->kernel->is_of_running_host = build_id_equal(&running, &kernel->identity.build_id);
    if (!set->kernel->is_of_running_host)
        snprintf(path, sizeof path, "%s/.debug/.build-id/%.2s/%s/kallsyms", home ? home : "", id, id + 2);
    set->kernel->was_opened = true;
    set->kernel->fd = image_set_open(set, 0, path);
    set->kernel->is_from_host = true;
}

/* Whether the names are those of the boot that `image` is from: KASLR moves the kernel at each. */
static bool fits(struct image *image)
{
    struct image_set *set = image->set;
    const struct kernel_names *names = set->kernel;
    const struct image *kernel = image->identity.kind == IMAGE_KERNEL ? image : set->latest_kernel;
    const uint64_t loaded = kernel ? kernel->identity.load_address : 0;
    if (!loaded)
        return !names->is_from_host;
    if (!names->was_opened && !set->search.live && kernel->identity.build_id.size)
        open_host_file(set, kernel);
    const uint64_t text = kernel_names_text_address(set);
    return !text || text == loaded || names->stext_address == loaded;
}

/* "NAME+0xOFFSET/0xSIZE [MODULE]", or a bare number when there is no name. */
static void add_description(struct kernel_names *names, uint64_t address, const char *text)
{
    struct cursor cursor = cursor_over(bytes_of_string(text));
    const struct bytes name = cursor_until(&cursor, '+');
    uint64_t offset;
    uint64_t size;
    if (parse_hex(cursor_until(&cursor, '/'), &offset) && parse_hex(text_word(&cursor), &size))
        added_names_add(&names->described, address - offset, size, name);
}

/* False when the kernel cannot be asked. One that hides its addresses is not asked behind kallsyms' back. */
static bool ask_the_kernel(struct image_set *set, uint64_t address)
{
    kernel_describer *describe =
        set->search.live || set->kernel->is_of_running_host ? set->search.describe_kernel : NULL;
    char text[KERNEL_DESCRIPTION_SIZE];
    if (!describe || !kernel_names_text_address(set) || !describe(address, text))
        return false;
    add_description(set->kernel, address, text);
    return true;
}

bool kernel_names_find(struct image *image, uint64_t address, struct symbol *symbol)
{
    if (!fits(image))
        return false;
    const struct kernel_names *names = image->set->kernel;
    if (added_names_find(&names->described, SIZE_MAX, address, symbol))
        return true;
    if (ask_the_kernel(image->set, address))
        return added_names_find(&names->described, SIZE_MAX, address, symbol);
    while (!(has_read_around(names, address) && find_in_sorted(names, address, symbol)) &&
           read_more(image->set))
        continue;
    return !names->failed && find_in_sorted(names, address, symbol);
}

bool kernel_names_find_named(struct image *image, const char *name, struct symbol *symbol)
{
    if (!fits(image))
        return false;
    const struct kernel_names *names = image->set->kernel;
    while (read_more(image->set))
        continue;
    VEC_EACH (entry, &names->symbols)
        if (!names->failed && entry->name != NO_NAME && strcmp(name_of(names, entry), name) == 0)
            return find_in_sorted(names, entry->address, symbol);
    return false;
}

uint64_t kernel_names_text_address(struct image_set *set)
{
    const struct kernel_names *names = set->kernel;
    while (!names->symbols.count && read_more(set))
        continue;
    return names->text_address ? names->text_address : names->stext_address;
}

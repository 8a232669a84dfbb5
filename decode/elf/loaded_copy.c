/* Rebuilds a library from a process's memory, for a user who cannot open the file after an upgrade deleted
 * it. The loaded segments hold the code, the unwind tables and the exported names. */
#include "base/macros.h"
#include "decode/elf/search.h"

#include <sys/mman.h>

enum {
    SMALLEST_PAGE = 4096,
    /* Linkers move each segment up by at most a 64 KB page, and few come before the code. */
    MAX_SHIFT = 4 * 65536,
    MAX_LOADED_COPY = 256 << 20,
};

struct loaded {
    const struct live_system *live;
    const struct mapped_file *mapped;
    struct loaded_headers headers;
};

static bool read_exactly(const struct loaded *loaded, uint64_t address, void *out, size_t size)
{
    return loaded->live->read_memory(loaded->mapped->pid, address, out, size) == size;
}

/* Section headers are not loaded. */
static void forget_sections(uint8_t *header)
{
    const bool is_64_bit = header[EI_CLASS] == ELFCLASS64;
    memset(header + (is_64_bit ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff)), 0,
           is_64_bit ? 8 : 4);
    memset(header + (is_64_bit ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum)), 0, 4);
}

bool loaded_headers_read(struct loaded_headers *headers, const struct live_system *live, uint32_t pid,
                         uint64_t address)
{
    const struct bytes page = {headers->first_page, sizeof headers->first_page};
    if (live->read_memory(pid, address, headers->first_page, page.size) != page.size)
        return false;
    forget_sections(headers->first_page);
    if (!elf_file_parse(&headers->file, page))
        return false;
    const struct elf_segment *first = headers->file.segments.items;
    headers->bias = first ? address - (first->address - first->offset) : 0;
    return true;
}

/* Whether the ELF header at `address` puts its code where the mapping is. */
static bool read_headers_at(struct loaded *loaded, uint64_t address)
{
    if (!loaded_headers_read(&loaded->headers, loaded->live, loaded->mapped->pid, address))
        return false;
    VEC_EACH (segment, &loaded->headers.file.segments)
        if (segment->is_code && loaded->headers.bias + segment->address - segment->offset ==
                                    loaded->mapped->start - loaded->mapped->offset)
            return true;
    elf_file_free(&loaded->headers.file);
    return false;
}

static struct bytes copy_segments(const struct loaded *loaded)
{
    uint64_t size = SMALLEST_PAGE;
    VEC_EACH (segment, &loaded->headers.file.segments) {
        if (segment->offset > MAX_LOADED_COPY || segment->file_size > MAX_LOADED_COPY - segment->offset)
            return (struct bytes){0};
        size = MAX_OF(size, segment->offset + segment->file_size);
    }
    uint8_t *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return (struct bytes){0};
    VEC_EACH (segment, &loaded->headers.file.segments)
        if (!read_exactly(loaded, loaded->headers.bias + segment->address, copy + segment->offset,
                          segment->file_size)) {
            munmap(copy, size);
            return (struct bytes){0};
        }
    forget_sections(copy);
    return (struct bytes){copy, size};
}

struct bytes loaded_copy_make(const struct live_system *live, const struct mapped_file *mapped,
                              uint64_t *bias)
{
    struct loaded loaded = {.live = live, .mapped = mapped};
    for (uint64_t shift = 0; shift <= MAX_SHIFT; shift += SMALLEST_PAGE)
        if (read_headers_at(&loaded, mapped->start - mapped->offset - shift)) {
            const struct bytes copy = copy_segments(&loaded);
            elf_file_free(&loaded.headers.file);
            *bias = loaded.headers.bias;
            return copy;
        }
    return (struct bytes){0};
}

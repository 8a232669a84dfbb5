#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/symbols.h"

#include <ctype.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#define LINKER_PREFIX "__dl_" /* Bionic's linker has it on all of its own symbols */

enum {
    /* The demanglers keep their tables on the stack, so a longer name gets a stack of its own. */
    LONGEST_NAME_ON_OUR_STACK = 2048,
    MAX_MANGLED_SIZE = 1 << 20,
    STACK_BYTES_A_CHARACTER = 1024,
    STACK_BYTES_A_SAVED_TEMPLATE = 64,
    /* Back references let a short name expand exponentially. */
    LEAST_OUTPUT_LIMIT = 64 * 1024,
    MAX_EXPANSION = 64
};

struct job {
    const char *name;
    struct buffer *out;
    size_t start;
    size_t limit;
    bool is_done;
    jmp_buf too_long;
};

static _Thread_local struct job *current_job;

typedef int demangler(const char *name, int options, demangle_callbackref append, void *context);

static void append(const char *text, size_t size, void *context)
{
    struct job *job = context;
    if (job->out->failed || job->out->size - job->start + size > job->limit)
        longjmp(job->too_long, 1);
    buffer_put(job->out, text, size);
}

/* The demangler for D allocates through these two. libiberty's own have no limit, and exit on failure. */
void *xrealloc(void *memory, size_t size)
{
    void *moved = size <= 2 * current_job->limit ? realloc(memory, MAX_OF(size, 1)) : NULL;
    if (!moved)
        longjmp(current_job->too_long, 1);
    return moved;
}

void *xmalloc(size_t size)
{
    return xrealloc(NULL, size);
}

static int demangle_d(const char *name, int options, demangle_callbackref emit, void *context)
{
    (void)emit;
    const struct job *job = context;
    char *readable = dlang_demangle(name, options);
    if (readable)
        buffer_text(job->out, readable);
    free(readable);
    return readable != NULL;
}

static bool try_demangler(struct job *job, demangler *demangle, int options)
{
    if (setjmp(job->too_long) == 0) {
        if (demangle(job->name, options, append, job))
            return true;
    }
    job->out->size = job->start;
    return false;
}

static void *run_demanglers(void *context)
{
    struct job *job = current_job = context;
    /* Rust comes before C++: its legacy names are valid C++ too, with a hash that nobody wants to read. */
    const bool may_be_rust = job->name[1] == 'R' || (job->name[2] == 'N' && strstr(job->name, "17h"));
    job->is_done = job->name[1] == 'D'
                       ? try_demangler(job, demangle_d, DMGL_PARAMS)
                       : (may_be_rust && try_demangler(job, rust_demangle_callback, 0)) ||
                             try_demangler(job, cplus_demangle_v3_callback,
                                           DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT);
    current_job = NULL;
    return NULL;
}

static uint64_t count_of(const char *name, const char *letters)
{
    uint64_t count = 0;
    for (; (name = strpbrk(name, letters)); name++)
        count++;
    return count;
}

/* The printer reserves a copy of every template for every reference, and touches few of them. */
static void run_on_own_stack(struct job *job)
{
    const uint64_t size =
        align_up(MIB + strlen(job->name) * STACK_BYTES_A_CHARACTER +
                     count_of(job->name, "I") * count_of(job->name, "RO") * STACK_BYTES_A_SAVED_TEMPLATE,
                 MIB);
    void *stack = size > SIZE_MAX / 2 ? MAP_FAILED
                                      : mmap(NULL, size, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
        return;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    if (pthread_attr_setstack(&attributes, stack, size) == 0 &&
        pthread_create(&thread, &attributes, run_demanglers, job) == 0)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    munmap(stack, size);
}

static bool append_by_libiberty(struct buffer *out, const char *name, size_t length)
{
    char *copy = name[length] && length <= MAX_MANGLED_SIZE ? strndup(name, length) : NULL;
    const char *bare = name[length] ? copy : name;
    struct job job = {bare, out, out->size, .limit = MAX_OF(LEAST_OUTPUT_LIMIT, MAX_EXPANSION * length)};
    if (bare && length <= LONGEST_NAME_ON_OUR_STACK)
        run_demanglers(&job);
    else if (bare && length <= MAX_MANGLED_SIZE)
        run_on_own_stack(&job);
    free(copy);
    return job.is_done;
}

static void append_ocaml(struct buffer *out, const char *name, size_t length)
{
    for (size_t at = strlen("caml"); at < length; at++) {
        uint64_t code = (uint8_t)name[at];
        if (at + 1 < length && name[at] == '_' && name[at + 1] == '_') {
            code = '.';
            at++;
        } else if (at + 2 < length && name[at] == '$' &&
                   parse_hex((struct bytes){(const uint8_t *)name + at + 1, 2}, &code) && code) {
            at += 2;
        }
        buffer_u8(out, code ? code : '$');
    }
}

bool java_type_append(struct buffer *out, struct cursor *descriptor)
{
    static const char letters[] = "BCDFIJSVZ";
    static const char *const primitives[] = {"byte", "char",  "double", "float",  "int",
                                             "long", "short", "void",   "boolean"};
    size_t dimensions = 0;
    uint8_t letter;
    while ((letter = cursor_u8(descriptor)) == '[')
        dimensions++;
    const char *primitive = letter ? strchr(letters, letter) : NULL;
    if (primitive)
        buffer_text(out, primitives[primitive - letters]);
    else if (letter != 'L')
        return false;
    while (!primitive && (letter = cursor_u8(descriptor)) && letter != ';')
        buffer_u8(out, letter == '/' ? '.' : letter);
    while (dimensions--)
        buffer_printf(out, "[]");
    return !descriptor->failed;
}

/* "Lpackage/Class;method(II)V", as perf's agent for the JVM writes it. */
static bool append_java(struct buffer *out, const char *name, size_t length)
{
    const size_t start = out->size;
    struct cursor cursor = cursor_over((struct bytes){(const uint8_t *)name, length});
    bool is_valid = java_type_append(out, &cursor);
    const struct bytes method = cursor_until(&cursor, '(');
    buffer_u8(out, '.');
    buffer_put(out, method.data, method.size);
    buffer_u8(out, '(');
    for (bool is_first = true; is_valid && cursor_peek(&cursor) != ')'; is_first = false) {
        buffer_text(out, is_first ? "" : ", ");
        is_valid = java_type_append(out, &cursor);
    }
    buffer_u8(out, ')');
    out->size = is_valid ? out->size : start;
    return is_valid;
}

/* Appends the name's first word if that is mangled, and gives what is left to append. */
static const char *append_word(struct buffer *out, const char *name)
{
    if (text_starts_with(name, LINKER_PREFIX) && name[strlen(LINKER_PREFIX)])
        name += strlen(LINKER_PREFIX);
    size_t length = 0;
    while (name[length] && name[length] != '@' && name[length] != ' ' && name[length] != ']')
        length++;
    bool is_mangled = false;
    if (name[0] == '_' && (name[1] == 'Z' || name[1] == 'R' || name[1] == 'D')) {
        is_mangled = append_by_libiberty(out, name, length);
    } else if (name[0] == 'L' && memchr(name, ';', length)) {
        is_mangled = append_java(out, name, length);
    } else if (text_starts_with(name, "caml") && isupper((unsigned char)name[strlen("caml")])) {
        append_ocaml(out, name, length);
        is_mangled = true;
    }
    return is_mangled ? name + length : name;
}

void demangle_append(struct buffer *out, const char *name)
{
    const size_t start = out->size;
    name = append_word(out, name);
    const size_t own_size = out->size - start;
    for (const char *mark; (mark = strstr(name, ALIAS_MARK));) {
        buffer_put(out, name, mark - name);
        const size_t before = out->size;
        buffer_printf(out, ALIAS_MARK);
        const size_t alias = out->size;
        name = append_word(out, mark + strlen(ALIAS_MARK));
        /* Copies of one Rust function differ only in their hashes. */
        if (own_size && !out->failed && *name == ']' && out->size - alias == own_size &&
            memcmp(out->data + start, out->data + alias, own_size) == 0) {
            out->size = before;
            name++;
        }
    }
    buffer_text(out, name);
}

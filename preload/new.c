/* C++'s new and delete. The usual ones call malloc and free, and are only passed on. Those of jemalloc and
 * tcmalloc do not, and are sampled here. All forms take at most three words. */
#include "arch/preload.h"
#include "preload/sampling.h"

EXPORTED void *malloc(size_t size);
EXPORTED void *memalign(size_t alignment, size_t size);
EXPORTED void free(void *block);

typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

struct new_form {
    new_function *_Atomic usual; /* the next definition, if it calls malloc */
    new_function *_Atomic allocators;
    atomic_bool is_known;
};

/* A C program may load a C++ runtime later, which then is not next after this library. Only it can throw. */
static void *allocate_alone(const char *name, bool is_aligned, size_t size, size_t second, size_t third)
{
    void *block = is_aligned ? memalign(second, size ? size : 1) : malloc(size ? size : 1);
    new_function *own = block ? NULL : (new_function *)find_in_runtime(name);
    return own ? own(size, second, third) : block;
}

static void *allocate(struct new_form *form, const char *name, bool is_aligned, size_t size, size_t second,
                      size_t third)
{
    if (!form->is_known) {
        const any_function next = find_next(name);
        *(next && is_part_of_allocator(next) ? &form->allocators : &form->usual) = (new_function *)next;
        form->is_known = true;
    }
    if (form->usual)
        return form->usual(size, second, third);
    if (!form->allocators)
        return allocate_alone(name, is_aligned, size, second, third);
    /* An exception may leave this frame, so nothing can be set aside around the call. The allocator may call
     * the exported malloc after all, which then has counted the block. */
    const int64_t before = bytes_to_sample;
    void *block = form->allocators(size, second, third);
    const uintptr_t address = (uintptr_t)block;
    if (sampled_set_may_hold(address) && sampled_set_remove(address))
        sampled_set_add(address);
    else if (bytes_to_sample == before)
        note_allocation(block, size);
    return block;
}

static void free_alone(void *block, size_t second, size_t third)
{
    (void)second, (void)third;
    free(block);
}

static delete_function *find_delete(const char *name)
{
    const any_function next = find_next(name);
    return next ? (delete_function *)next : free_alone;
}

#define NEW(own_name, name, is_aligned)                                                                     \
    EXPORTED new_function own_name __asm__(name);                                                           \
    void *own_name(size_t size, size_t second, size_t third)                                                \
    {                                                                                                       \
        static struct new_form form;                                                                        \
        new_function *usual = atomic_load_explicit(&form.usual, memory_order_relaxed);                      \
        return usual ? usual(size, second, third) : allocate(&form, name, is_aligned, size, second, third); \
    }

#define DELETE(own_name, name)                              \
    EXPORTED delete_function own_name __asm__(name);        \
    void own_name(void *block, size_t second, size_t third) \
    {                                                       \
        static delete_function *next;                       \
        if (!next)                                          \
            next = find_delete(name);                       \
        note_free(block);                                   \
        next(block, second, third);                         \
    }

#define NOTHROW "RKSt9nothrow_t"
#define ALIGNED "St11align_val_t"
// clang-format off
#define ALL_FORMS(kind, new_name, delete_name)                                    \
    NEW(new_##kind, new_name MANGLED_SIZE, false)                                 \
    NEW(new_nothrow_##kind, new_name MANGLED_SIZE NOTHROW, false)                 \
    NEW(new_aligned_##kind, new_name MANGLED_SIZE ALIGNED, true)                  \
    NEW(new_aligned_nothrow_##kind, new_name MANGLED_SIZE ALIGNED NOTHROW, true)  \
    DELETE(delete_##kind, delete_name)                                            \
    DELETE(delete_sized_##kind, delete_name MANGLED_SIZE)                         \
    DELETE(delete_nothrow_##kind, delete_name NOTHROW)                            \
    DELETE(delete_aligned_##kind, delete_name ALIGNED)                            \
    DELETE(delete_sized_aligned_##kind, delete_name MANGLED_SIZE ALIGNED)         \
    DELETE(delete_aligned_nothrow_##kind, delete_name ALIGNED NOTHROW)

ALL_FORMS(object, "_Znw", "_ZdlPv")
ALL_FORMS(array, "_Zna", "_ZdaPv")
// clang-format on

#include "arch/arch.h"

#include "base/parse.h"

enum {
    FIRST_SHARED_NUMBER = 424
};

/* Since Linux 5.1, a new system call has the same number on every CPU. */
static const char shared_names[] =
    "pidfd_send_signal io_uring_setup io_uring_enter io_uring_register open_tree move_mount fsopen fsconfig "
    "fsmount fspick pidfd_open clone3 close_range openat2 pidfd_getfd faccessat2 process_madvise "
    "epoll_pwait2 mount_setattr quotactl_fd landlock_create_ruleset landlock_add_rule "
    "landlock_restrict_self memfd_secret process_mrelease futex_waitv set_mempolicy_home_node cachestat "
    "fchmodat2 map_shadow_stack futex_wake futex_wait futex_requeue statmount listmount lsm_get_self_attr "
    "lsm_set_self_attr lsm_list_modules mseal setxattrat getxattrat listxattrat removexattrat "
    "open_tree_attr file_getattr file_setattr ";

struct bytes arch_syscall_name(const struct arch *arch, uint64_t number)
{
    const bool is_shared = number >= FIRST_SHARED_NUMBER;
    struct cursor names = cursor_over(bytes_of_string(is_shared        ? shared_names
                                                      : arch->syscalls ? arch->syscalls
                                                                       : ""));
    for (number -= is_shared ? FIRST_SHARED_NUMBER : 0; number && cursor_left(&names); number--)
        text_word(&names);
    const struct bytes name = text_word(&names);
    return text_is(name, "-") ? (struct bytes){0} : name;
}

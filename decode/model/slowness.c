#include "decode/model/slowness.h"

#include "base/parse.h"

#include <ctype.h>
#include <fnmatch.h>

enum status parse_time_option(const char *option, struct bytes text, uint64_t *time, struct error *error)
{
    if (parse_time_with_unit(text, time) && *time && *time < UINT64_MAX / 4)
        return STATUS_OK;
    return FAIL(error, STATUS_USAGE, "%s takes a time with a unit, such as 50ms, 30s or 10m, not '%.*s'",
                option, (int)text.size, text.data);
}

enum status span_condition_parse(struct span_condition *condition, const char *option, struct bytes text,
                                 struct error *error)
{
    *condition = (struct span_condition){0};
    const uint8_t *mark = text.size ? memrchr(text.data, '>', text.size) : NULL;
    struct cursor cursor = cursor_over(text);
    struct bytes name = cursor_bytes(&cursor, mark ? (size_t)(mark - text.data) : text.size);
    cursor_skip(&cursor, mark != NULL);
    const struct bytes time = text_trim(cursor_bytes(&cursor, cursor_left(&cursor)));
    /* A C++ name may hold the mark too, but no number follows it there. */
    const bool is_part_of_name =
        mark && memchr(text.data, '<', name.size) && !(time.size && isdigit(time.data[0]));
    if (mark && !is_part_of_name)
        TRY(parse_time_option(option, time, &condition->longer_than, error));
    name = text_trim(is_part_of_name ? text : name);
    if (!name.size || name.size >= sizeof condition->name)
        return FAIL(error, STATUS_USAGE, "%s takes a span's name, as in 'serve' or 'serve>50ms'", option);
    memcpy(condition->name, name.data, name.size);
    return STATUS_OK;
}

bool span_condition_names(const struct span_condition *condition, const char *name)
{
    return strcmp(condition->name, name) == 0 || fnmatch(condition->name, name, 0) == 0;
}

bool span_condition_holds(const struct span_condition *condition, const struct span *span)
{
    return span->outcome != SPAN_LOST &&
           (!condition->longer_than || span->duration > condition->longer_than) &&
           span_condition_names(condition, span->name);
}

static bool is_listed(const char *name, const char *names)
{
    name += strspn(name, "_");
    name += text_starts_with(name, "GI_") ? 3 : 0;
    name += strspn(name, "_");
    const size_t length = strcspn(name, "@. ");
    for (struct cursor list = cursor_over(bytes_of_string(names)); length && cursor_left(&list);) {
        const struct bytes word = text_word(&list);
        const bool is_prefix = word.size && word.data[word.size - 1] == '*';
        const size_t size = word.size - is_prefix;
        if ((is_prefix ? length >= size : length == size) && memcmp(name, word.data, size) == 0)
            return true;
    }
    return false;
}

bool stack_has_function(const struct catalog *catalog, stack_id stack, const char *names)
{
    enum {
        INNERMOST_FRAMES = 40
    };
    for (unsigned depth = 0; stack >= CUT_LIMIT && depth < INNERMOST_FRAMES; depth++) {
        const struct frame *frame = &catalog->frames.items[catalog->stacks.items[stack].frame];
        if (is_listed(catalog_text(catalog, catalog->functions.items[frame->function].name), names))
            return true;
        stack = catalog->stacks.items[stack].parent;
    }
    return false;
}

/* A futex serves locks and work queues alike, so only the caller's name tells which it is. The names have no
 * leading underscores. */
bool stack_is_idle(const struct catalog *catalog, stack_id stack)
{
    static const char in_libraries[] = "nanosleep clock_nanosleep usleep sleep pause sigsuspend sigwait "
                                       "sigwaitinfo sigtimedwait poll ppoll select "
                                       "pselect epoll_wait epoll_pwait* accept accept4 wait4 waitpid waitid "
                                       "pthread_cond_wait* pthread_cond_timedwait* "
                                       "pthread_cond_clockwait* pthread_join* pthread_clockjoin* sem_wait "
                                       "sem_timedwait new_sem_wait* mq_timedreceive "
                                       "ZN3art17ConditionVariable* ZN3std6thread4park*";
    static const char in_kernel[] =
        "do_nanosleep hrtimer_nanosleep do_epoll_wait ep_poll do_sys_poll do_select core_sys_select do_wait "
        "do_sigtimedwait inet_csk_accept unix_accept pipe_read anon_pipe_read n_tty_read eventfd_read "
        "timerfd_read* "
        "inotify_read unix_stream_read_generic unix_dgram_recvmsg skb_wait_for_more_packets sk_wait_data "
        "binder_wait_for_work io_cqring_wait do_msgrcv";
    /* A kernel thread that calls the scheduler from its main loop has run out of work. */
    for (stack_id id = stack; id >= CUT_LIMIT; id = catalog->stacks.items[id].parent) {
        const struct frame *frame = &catalog->frames.items[catalog->stacks.items[id].frame];
        const char *name = catalog_text(catalog, catalog->functions.items[frame->function].name);
        if (is_listed(name, "schedule*"))
            continue;
        if (is_listed(name,
                      "worker_thread smpboot_thread_fn rescuer_thread kthreadd kthread_worker_fn rcu_gp_* "
                      "kswapd* kcompactd khugepaged* kjournald2 irq_thread irq_wait_for_interrupt watchdog"))
            return frame->kind == FRAME_KERNEL;
        break;
    }
    return stack_has_function(catalog, stack, in_kernel) || stack_has_function(catalog, stack, in_libraries);
}

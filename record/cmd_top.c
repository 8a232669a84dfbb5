/* The recording half of `eprof top`. */
#include "record/android_settings.h"
#include "record/session/session.h"
#include "record/verbs.h"

static enum status watch(struct session *session, const struct live_consumer *view, struct error *error)
{
    TRY(session_attach(session, view, error));
    TRY(session_start(session, error));
    TRY(session_run(session, error));
    const enum status status = view->flush(view->context, error);
    return status == STATUS_END ? STATUS_OK : status;
}

enum status record_live(struct invocation *invocation, live_consumer_opener *open_view)
{
    struct record_settings settings = *(const struct record_settings *)invocation->settings;
    struct target_settings *target = &settings.target;
    target->all_cpus |= !invocation->operand_count && !target->processes.count && !target->threads.count;
    struct session session;
    struct live_consumer view = {0};
    struct error *error = &invocation->error;
    struct android_settings android = {0};
    android_settings_relax(&android, true, &say_notifier);
    enum status status =
        session_prepare(&session, &settings, invocation->operands, COMMAND_NO_STREAMS, &say_notifier, error);
    if (status == STATUS_OK)
        status = open_view(&view, &session.catalog, error);
    if (status == STATUS_OK)
        status = watch(&session, &view, error);
    if (view.close)
        view.close(view.context);
    session_end_command(&session, status != STATUS_OK);
    invocation->exit_status = session_await_command(&session);
    session_free(&session);
    android_settings_restore(&android, &say_notifier);
    return status;
}

const struct verb live_verb = {
    .name = "top",
    .operands = "[-- COMMAND...]",
    .summary = "Show the hottest functions live: of everything, unless told otherwise.",
    .groups =
        (const struct option_group[]){
            {"What to watch", target_options, offsetof(struct record_settings, target)},
            {"How to sample", sampling_options, offsetof(struct record_settings, sampling)},
            {0},
        },
    .settings_size = sizeof(struct record_settings),
    .takes_command = true,
};

#include "decode/model/stage.h"

enum status pipeline_open(struct pipeline *pipeline, struct source *source, const struct stage_use *stages,
                          size_t count, const struct event_sink *sink, struct error *error)
{
    *pipeline = (struct pipeline){.sink = *sink};
    while (count--) {
        const struct stage *stage = stages[count].stage;
        if (!stage)
            continue;
        struct stage_link *link = calloc(1, stage->state_size);
        if (!link)
            return FAIL_NO_MEMORY(error);
        *link = (struct stage_link){stage, source, stages[count].settings, pipeline->sink, pipeline->first};
        *pipeline = (struct pipeline){link, {stage->accept, link}};
        if (stage->start)
            TRY(stage->start(link, error));
    }
    return STATUS_OK;
}

enum status pipeline_finish(const struct pipeline *pipeline, struct error *error)
{
    for (struct stage_link *link = pipeline->first; link; link = link->following)
        if (link->stage->finish)
            TRY(link->stage->finish(link, error));
    return STATUS_OK;
}

void pipeline_close(struct pipeline *pipeline)
{
    for (struct stage_link *link; (link = pipeline->first); free(link)) {
        pipeline->first = link->following;
        if (link->stage->release)
            link->stage->release(link);
    }
}

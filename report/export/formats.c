#include "report/export/export.h"

const struct export_format *const export_formats[] = {
    &folded_format,
    &html_format,
    &svg_format,
    &pprof_format,
    &firefox_format,
    &speedscope_format,
    &perfetto_format,

    &autofdo_format,
    &bolt_format,
    &profgen_format,

    &eprof_format,

    NULL,
};

/* What `eprof probe` finds out, by reading the kernel's settings and by trial opens. */
#pragma once

#include "record/events/document_writer.h"
#include "record/events/pmu.h"

/* The sections "device", "security", "limits" and "abilities". */
void survey_device(struct document_writer *out, const struct pmu_list *pmus);
/* The section "pmus", which holds a section for each. */
void survey_pmus(struct document_writer *out, const struct pmu_list *pmus);

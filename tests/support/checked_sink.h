/* For fuzz targets: a catalog, and a sink that aborts unless each event refers only to what exists. */
#pragma once

#include "decode/model/event.h"

struct event_sink checked_sink_start(struct catalog *catalog);

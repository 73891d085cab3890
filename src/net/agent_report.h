/* What agents and the server agree on about reports. docs/reference/agent.md has the fields. */
#pragma once

#include "base/clock.h"

#define AGENT_LIST_PATH "/api/v1/agents"
#define AGENT_REPORT_PATH "/api/v1/agents/report"
#define AGENT_REPORT_INTERVAL_NS (30 * SECOND_NS)
/* The busiest. The server's list holds every agent's in memory. */
#define AGENT_REPORT_MAX_PROCESSES 32
/* In the refusal of a report with no id, by which `doctor` tries a token. */
#define AGENT_NOT_A_REPORT "this is not an agent's report"
/* Of the answer to a report or a batch, whoever gives it. */
#define AGENT_REPLY_MAX_BYTES (1u << 20)

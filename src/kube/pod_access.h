/* The way to Kernlight's server that injected pods are given. For one thread at a time. */
#pragma once

#include "kube/pod_patch.h"
#include "net/client_options.h"

struct pod_access;

/* Gives NULL if the options name no server. */
struct error *pod_access_new(const struct client_options *options, struct pod_access **access);
void pod_access_free(struct pod_access *access);

/*
 * Fills in all that may be given out, which is valid until the next call. Whoever can reach the webhook gets
 * the same, so the token is only a participant's. An error says why even that is left out.
 */
struct error *pod_access_get(struct pod_access *access, struct pod_destination *destination);

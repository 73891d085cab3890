/* Looking into a dictionary without adding to it. Each call gives the id, or 0 for what is not there. */
#pragma once

#include "model/dictionary.h"

/* The text is one that some dictionary holds. */
uint32_t dictionary_find_string(const struct dictionary *dictionary, const char *text);
uint32_t dictionary_find_frame(const struct dictionary *dictionary, const struct frame *frame);
uint32_t dictionary_find_stack(const struct dictionary *dictionary, uint32_t parent, uint32_t frame);

/* A command and its flags, described on standard output for people, for the manual page and for shells. */
#pragma once

#include "cli/flags.h"

#define HELP_AS_MANUAL "--help=manual"
#define HELP_AS_LIST "--help=list"

typedef VEC(const struct flag *) flag_list;

/* Whether a word asks for help, in any of its forms. */
bool help_is_asked(const char *word);
void help_print(const char *word, const struct command *command, const flag_list *flags);

/* Those of a subcommand, or of the whole program for "". */
void help_print_examples(const char *command);
void help_print_examples_in_manual(const char *command);

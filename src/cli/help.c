#include "cli/help.h"

#include <string.h>

#include "base/terminal.h"
#include "base/text.h"
#include "cli/examples.h"

bool help_is_asked(const char *word)
{
	static const char *const words[] = { "--help", "-help", "-h", HELP_AS_MANUAL, HELP_AS_LIST };
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (!strcmp(word, words[i]))
			return true;
	return false;
}

/* In bold, on a terminal. */
static void help_print_heading(const char *text)
{
	printf(terminal_has_colour(STDOUT_FILENO) ? "\n" COLOUR_BOLD "%s" COLOUR_END "\n" : "\n%s\n", text);
}

void help_print_examples(const char *command)
{
	bool in_colour = terminal_has_colour(STDOUT_FILENO);
	size_t count = 0;
	for (const struct example *example = examples; example->command; example++) {
		if (strcmp(example->command, command))
			continue;
		if (!count++)
			help_print_heading("Examples:");
		printf("  %s# %s%s\n  %s\n", in_colour ? COLOUR_FAINT : "", example->purpose,
		       in_colour ? COLOUR_END : "", example->line);
	}
}

static void print_for_people(const struct command *command, const flag_list *flags)
{
	printf("usage: kernlight %s %s\n\n%s\n", command->name, command->usage, command->summary);
	help_print_examples(command->name);
	help_print_heading("Flags:");
	vec_each(each, flags) {
		const struct flag *flag = *each;
		CLEANUP(freep) char *spelling = text_format("--%s %s", flag->name, flag->value_name ?: "");
		if (!flag->help)
			printf("        or --%s\n", flag->name);
		else if (flag->letter)
			printf("  -%c, %-26s %s\n", flag->letter, spelling, flag->help);
		else
			printf("      %-26s %s\n", spelling, flag->help);
	}
	printf("\nEach flag can also be set in the environment: --some-flag is KERNLIGHT_SOME_FLAG.\n");
}

/* With all that roff would take for markup escaped. */
static void help_print_roff(const char *text)
{
	static const char special[] = "\\-'\"`^~";
	static const char *const escapes[] = { "\\e", "\\-", "\\(aq", "\\(dq", "\\(ga", "\\(ha", "\\(ti" };
	fputs("\\&", stdout);
	for (; *text; text++) {
		const char *found = strchr(special, *text);
		if (found)
			fputs(escapes[found - special], stdout);
		else
			putchar(*text);
	}
}

void help_print_examples_in_manual(const char *command)
{
	for (const struct example *example = examples; example->command; example++) {
		if (strcmp(example->command, command))
			continue;
		puts(".PP");
		help_print_roff(example->purpose);
		puts(":\n.RS 4");
		help_print_roff(example->line);
		puts("\n.RE");
	}
}

static void print_flag_in_manual(const struct flag *flag)
{
	fputs(".TP\n\\fB", stdout);
	if (flag->letter)
		printf("\\-%c, ", flag->letter);
	fputs("\\-\\-", stdout);
	help_print_roff(flag->name);
	fputs("\\fR \\fI", stdout);
	help_print_roff(flag->value_name ?: "");
	puts("\\fR");
	help_print_roff(flag->help);
	putchar('\n');
}

static void print_manual(const struct command *command, const flag_list *flags)
{
	fputs(".SS kernlight ", stdout);
	help_print_roff(command->name);
	putchar('\n');
	help_print_roff(command->summary);
	fputs("\n.PP\n\\fBkernlight ", stdout);
	help_print_roff(command->name);
	fputs("\\fR ", stdout);
	help_print_roff(command->usage);
	putchar('\n');
	vec_each(flag, flags) {
		if ((*flag)->help) {
			print_flag_in_manual(*flag);
			continue;
		}
		fputs("(also \\-\\-", stdout);
		help_print_roff((*flag)->name);
		puts(")");
	}
	help_print_examples_in_manual(command->name);
}

/* Other names are left out, and so are other tools' flags that are only ignored or refused. */
static void print_list(const flag_list *flags)
{
	vec_each(flag, flags)
		if ((*flag)->help && !text_starts_with((*flag)->value_name ?: "", "("))
			printf("--%s\t%s\n", (*flag)->name, (*flag)->help);
	puts("--help\tshow the flags, with examples");
}

void help_print(const char *word, const struct command *command, const flag_list *flags)
{
	if (!strcmp(word, HELP_AS_MANUAL))
		print_manual(command, flags);
	else if (!strcmp(word, HELP_AS_LIST))
		print_list(flags);
	else
		print_for_people(command, flags);
}

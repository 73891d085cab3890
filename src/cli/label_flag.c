#include "cli/label_flag.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define MAX_OWN_LABELS 32

static struct error *add_label(label_list *labels, const char *word)
{
	size_t key_size = 0;
	while (isalnum((unsigned char)word[key_size]) || word[key_size] == '_')
		key_size++;
	if (!key_size || isdigit((unsigned char)*word) || word[key_size] != '=' || !word[key_size + 1])
		return error_new(ERROR_USAGE,
				 "--label cannot be '%s': write KEY=VALUE, with a key of letters, digits and _ that "
				 "does not start with a digit",
				 word);
	vec_each(other, labels)
		if (strlen(other->key) == key_size && !strncmp(other->key, word, key_size))
			return error_new(ERROR_USAGE, "the label '%s' is set twice: %s", other->key,
					 strcmp(other->key, "node") ? "give it once" : "give it with --node alone");
	vec_push(labels, (struct fixed_label){ text_format("%.*s", (int)key_size, word), word + key_size + 1 });
	return NULL;
}

struct error *label_list_add(label_list *labels, const word_list *words)
{
	if (words->count > MAX_OWN_LABELS)
		return error_new(ERROR_USAGE, "--label is given more than the limit of %d times: drop some",
				 MAX_OWN_LABELS);
	vec_each(word, words)
		TRY(add_label(labels, *word));
	return NULL;
}

void label_list_release(label_list *labels)
{
	vec_each(label, labels)
		free((char *)label->key);
	vec_release(labels);
}

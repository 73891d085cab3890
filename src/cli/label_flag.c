#include "cli/label_flag.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define MAX_OWN_LABELS 32

/* Of the KEY in a text that starts with KEY=, else 0. */
static size_t key_size_of(const char *text)
{
	size_t size = 0;
	while (isalnum((unsigned char)text[size]) || text[size] == '_')
		size++;
	return isdigit((unsigned char)*text) || text[size] != '=' ? 0 : size;
}

/* A comma that no KEY= follows is part of the value. */
static size_t pair_size_of(const char *text)
{
	const char *end = strchrnul(text, ',');
	while (*end && !key_size_of(end + 1))
		end = strchrnul(end + 1, ',');
	return end - text;
}

static struct error *add_label(label_list *labels, const char *text, size_t size, enum empty_labels empty)
{
	CLEANUP(freep) char *pair = text_format("%.*s", (int)size, text);
	size_t key_size = key_size_of(pair);
	if (!key_size || (!pair[key_size + 1] && empty == EMPTY_LABELS_REFUSED))
		return error_new(ERROR_USAGE,
				 "--label cannot be '%s': write KEY=VALUE, with a key of letters, digits and _ that "
				 "does not start with a digit",
				 pair);
	const char *value = pair + key_size + 1;
	if (!*value)
		return NULL;
	pair[key_size] = '\0';
	vec_each(other, labels)
		if (!strcmp(other->key, pair))
			return error_new(ERROR_USAGE, "the label '%s' is set twice: %s", pair,
					 strcmp(pair, "node") ? "give it once" : "give it with --node alone");
	vec_push(labels, (struct fixed_label){ TAKE(pair), value });
	return NULL;
}

struct error *label_list_add(label_list *labels, const word_list *words, enum empty_labels empty)
{
	size_t most = labels->count + MAX_OWN_LABELS;
	vec_each(word, words) {
		const char *at = *word;
		do {
			size_t size = pair_size_of(at);
			TRY(add_label(labels, at, size, empty));
			if (labels->count > most)
				return error_new(ERROR_USAGE,
						 "--label sets more than the limit of %d labels: drop some",
						 MAX_OWN_LABELS);
			at += size;
		} while (*at++);
	}
	return NULL;
}

void label_list_release(label_list *labels)
{
	vec_each(label, labels)
		free((char *)label->key);
	vec_release(labels);
}

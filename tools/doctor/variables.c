/* Checks the names and values of the LARDER_ variables. */
#include <string.h>
#include <unistd.h>

#include "cachestore/pin.h"
#include "cachestore/receipt.h"
#include "tools/cli/options.h"
#include "tools/doctor/doctor.h"
#include "tools/source/site.h"
#include "tools/util/suggest.h"

#define START "LARDER_"
#define PATIENCE_SECONDS 20

static const char *const without_flags[] = { "LARDER_DISABLE", SITE_TOKEN_VARIABLE, CS_PIN_VARIABLE,
					     CS_RECEIPT_VARIABLE };

/* Returns whether it is that very name. The start that all share would make any two look alike. */
static bool offer(struct suggestion *suggestion, const char *name, const char *known)
{
	suggestion_offer(suggestion, known + strlen(START));
	return strcmp(name, known) == 0;
}

static int check_value(const void *id)
{
	return !option_check_variable(*(const int *)id);
}

/* A slip in the start itself is found only where the rest is right. */
static bool is_meant_for_us(const char *name, const struct suggestion *rest)
{
	struct suggestion start = { name, strcspn(name, "_") };

	suggestion_offer(&start, "LARDER");
	return strncasecmp(name, START, strlen(START)) == 0 ||
	       (*start.best && start.distance == 1 && *rest->best && rest->distance == 0);
}

/* Returns whether it is sound, or none of ours. Its value is never shown, unless an option refuses
 * it. */
static bool check_variable(struct doctor *doctor, const char *name)
{
	const char *rest = strchr(name, '_') ? strchr(name, '_') + 1 : "";
	struct suggestion suggestion = { rest, strlen(rest) };
	char known[OPTION_VARIABLE_MAX], text[DOCTOR_TEXT_MAX];

	for (size_t i = 0; i < sizeof(without_flags) / sizeof(*without_flags); i++)
		if (offer(&suggestion, name, without_flags[i]))
			return true;
	for (int id = 0; id < OPTION_COUNT; id++) {
		if (!option_has_variable(id) ||
		    !offer(&suggestion, name, option_variable(known, id)))
			continue;
		if (doctor_try(check_value, &id, PATIENCE_SECONDS, text) == 0)
			return true;
		doctor_say(doctor, VERDICT_FAIL, "correct it, or unset it", "%s", text);
		return false;
	}
	if (!is_meant_for_us(name, &suggestion))
		return true;
	snprintf(text, sizeof(text),
		 *suggestion.best
			 ? "did you mean " START "%s?"
			 : "unset it; each is named after a flag, as in 'larder fill --help'",
		 suggestion.best);
	doctor_say(doctor, VERDICT_FAIL, text,
		   "%s is not a variable of Larder's, so it does nothing", name);
	return false;
}

void doctor_check_variables(struct doctor *doctor)
{
	bool all_sound = true;

	doctor->topic = "variables";
	for (char **item = environ; *item; item++) {
		char name[256];

		snprintf(name, sizeof(name), "%.*s", (int)strcspn(*item, "="), *item);
		all_sound &= check_variable(doctor, name);
	}
	if (all_sound)
		doctor_ok(doctor, "each " START " variable is known, and has a sound value");
}
